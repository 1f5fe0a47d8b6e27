// Making small models, running them, and judging their outputs.
#pragma once

#include <backplane/network/model.hpp>
#include <backplane/runner.hpp>

#include "support/backends.hpp"
#include "support/surroundings.hpp"

namespace backplane::tests {

using network::Model;
using network::ModelDefinition;
using network::Specialization;

/// From text such as "i64 [2,2] 1 2 3 4". The type is f32 and the shape a list unless they are given.
Array tensor(std::string_view text);
/// An input or an output of fixed extents.
network::ModelInput declared(const std::string& name, const Dims& shape, Type type = Type::f32);

struct Tolerance {
  double relative = 1e-4;
  double of_largest = 2e-6;  ///< absolute, as a part of the largest finite magnitude expected
};

/// Of one type and shape. Integers, infinities and NaN must be the same.
testing::AssertionResult agrees(const Array& actual, const Array& expected, const Tolerance& tolerance = {});

/// For these inputs, in the model's order.
Graph specialize_for(const Model& model, const std::vector<Array>& inputs,
                     Specialization specialization = {});
std::vector<Array> run_on(Runner& runner, const std::vector<Array>& inputs);
std::vector<Array> run_on_reference(const Model& model, const std::vector<Array>& inputs,
                                    const Specialization& specialization = {});

/// A model of one node. An empty text leaves an input out.
struct OneNode {
  std::string_view type;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  /// As `axis=1 alpha=0.5 mode=edge pads=[0,1]`.
  std::string_view attributes;
  std::int64_t opset = 25;
};

/// The first `variable` inputs of the node are the model's, and the rest are initializers.
ModelDefinition definition_of(const OneNode& node, std::size_t variable = 1);

/// A field of a protobuf message, for what ModelDefinition cannot say.
std::string field(int number, std::uint64_t value);
std::string field(int number, std::string_view bytes);
std::string bytes_of(const Model& model);

class ModelTest : public BackendTest {
 protected:
  /// Kokkos has only some of the operations, and leaves the rest to the reference.
  [[nodiscard]] static RunnerOptions options(Mode mode);
  /// In both modes. A backend other than the reference may decline a graph that computes in f64.
  void check(const Graph& graph, const std::vector<Array>& inputs, const std::vector<Array>& expected,
             const Tolerance& tolerance = {}) const;
  /// With all inputs given at run time, and with all but the first constant.
  void check(const OneNode& node) const;
};

}  // namespace backplane::tests

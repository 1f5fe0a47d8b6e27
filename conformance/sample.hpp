// An operation with its values, and what makes an answer to it right.
#pragma once

#include <backplane/operation.hpp>
#include <map>

#include "conformance/trial.hpp"

namespace backplane::conformance {

/// What an element's error is relative to.
enum class Scale {
  value,       ///< the right value, or Sample::least_scale if that is more
  largest,     ///< the largest of the right values
  magnitudes,  ///< the operation's result on the magnitudes of its inputs: Σ|x||w|
};

struct Sample {
  Operation operation;
  std::int64_t steps = 1;
  Scale scale = Scale::value;
  double least_scale = 1;
  std::optional<double> tolerance;  ///< in place of that of the output's type. Integers are exact

  /// Of random values, by operand; "" is for the other inputs. An output that has one is read too.
  std::map<std::string, std::array<double, 2>> ranges{{"", {-3, 3}}};
  /// By operand, dense. Along a stride of 0 they repeat.
  std::map<std::string, Array> values;
  std::string fixed;  ///< an operand whose values are given, among others that are random
  /// By output; left empty, the reference answers.
  std::map<std::string, Array> expected;

  /// Draws new values, but for constants that have theirs.
  void randomize(Dice& dice);
};

/// The operation, on one line.
std::string describe(const Sample& sample);

/// Fails at the first of `outputs` that is wrong, given what the plan states of NaN.
void judge(const Trial& trial, const Sample& sample, const std::map<std::string, Array>& outputs,
           const Properties& plan);

inline Operand dense(const Dims& shape, Type type = Type::f32) {
  return {.layout = Layout::dense(type, shape)};
}

/// A case with an answer from mathematics. `values` has a list for each operand in order, inputs and
/// outputs alike; a list of one number fills its operand.
Sample by_hand(Operation operation, const std::vector<Reals>& values, double tolerance = 0);

/// Adds "OPERATION/`name`".
void add_sample(Cases& cases, const std::string& name, Sample sample);

}  // namespace backplane::conformance

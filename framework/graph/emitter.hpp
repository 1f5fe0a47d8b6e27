// Adds steps to a Program, with the copies that bring their operands to the device and into the layout.
#pragma once

#include <functional>
#include <map>
#include <utility>

#include "graph/program.hpp"

namespace backplane::detail {

/// An operation that has no device yet.
struct Call {
  struct Input {
    View view;
    Layout layout;  ///< that the operation would like it in; strides of 0 only where the view has them
  };

  std::vector<Input> inputs;
  std::vector<View> outputs;  ///< only the layouts and offsets count until it is emitted
  /// Takes the inputs and then the outputs.
  std::function<Operation(std::vector<Operand>&)> describe;
  bool packs = false;    ///< whether a plan can gain from knowing which inputs are constant
  bool aligned = false;  ///< whether inputs must be as aligned as new tensors
};

Call copy_call(const View& source, const View& result);
/// With every operand dense and aligned, which a backend is least likely to decline.
Call plainest(Call call);

class Emitter {
 public:
  Emitter(Program& program, Mode mode) : program_(program), mode_(mode) {}

  View allocate(Lifetime lifetime, int device, const Layout& layout, const std::string& layer);
  [[nodiscard]] Storage& storage(const View& view) const { return program_.storages[view.storage]; }

  /// Asks about the copies that it needs, too.
  [[nodiscard]] Support accepts(int device, const Call& call) const;
  /// Its outputs have storage by now. It joins the set-up if they are constant.
  Step& emit(int device, const Call& call, Label label);
  /// Between two devices, in any layouts.
  void transfer(const View& source, const View& result, const std::string& layer);
  /// The input itself, or a copy that is made only once.
  View bring(const Call::Input& input, int device, const std::string& layer, bool aligned = false);

  /// The report of `layer` on a device other than the first.
  Fallback& fallback(const std::string& layer, int device);

 private:
  [[nodiscard]] Operand operand(const View& view, int device) const;
  [[nodiscard]] Operation describe(int device, const Call& call, std::span<const View> inputs) const;
  [[nodiscard]] bool usable(const Call::Input& input, int device, bool aligned) const;
  Step& append(Step step);

  Program& program_;
  Mode mode_;
  std::map<std::vector<std::int64_t>, int> copies_;  // the storage of each, by its source and its layout
  std::map<std::pair<std::string, int>, std::size_t> fallbacks_;
};

}  // namespace backplane::detail

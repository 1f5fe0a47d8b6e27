// Finds a device for each operation, and remembers those that none takes.
#pragma once

#include <set>

#include "graph/emitter.hpp"

namespace backplane::detail {

class Placement {
 public:
  /// Emits on a device if that accepts, and otherwise changes nothing.
  using Attempt = std::function<Support(int device)>;

  /// The program has its devices.
  Placement(Program& program, Emitter& emitter)
      : program_(program), emitter_(emitter), allowed_(static_cast<int>(program.devices.size())) {}

  /// Tries the devices in order. What is `folded` is no part of a run, so the reference may compute it.
  bool place(const std::string& layer, bool folded, const Attempt& attempt);
  /// Makes the call its plainest if the device declines its layouts.
  [[nodiscard]] Support settle(int device, Call& call) const;
  /// Names each layer that place() failed for.
  [[nodiscard]] Support verdict() const;

 private:
  Program& program_;
  Emitter& emitter_;
  int allowed_;
  std::set<std::string> refused_;
  std::string reasons_;
};

}  // namespace backplane::detail

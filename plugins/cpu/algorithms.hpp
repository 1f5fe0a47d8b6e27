// An algorithm is one of oneDNN's implementations, which runs either on the caller's x and y or, in the
// family "reordered", on copies in the layouts that it likes best.
#pragma once

#include <backplane/plugin/tuning.hpp>
#include <functional>
#include <string>

#include "problem.hpp"
#include "program.hpp"

namespace backplane::cpu {

struct Algorithm {
  [[nodiscard]] plugin::AlgorithmTraits traits() const {
    return {.name = name, .tensor_cores = amx, .workspace_bytes = program.workspace_bytes()};
  }

  std::string name;
  std::string words;       ///< what runs
  bool reference = false;  ///< oneDNN's unoptimized code
  bool amx = false;
  Program program;
};

/// Offers those whose names are `wanted`, the most promising first, until `take` returns true.
void offer_algorithms(const Context& context, const Problem& problem,
                      const std::function<bool(std::string_view)>& wanted,
                      const std::function<bool(Algorithm&)>& take);

/// `problem`, in smaller pieces if only those get an optimized implementation: oneDNN's matrix products
/// refuse a convolution whose scratchpad would be large.
Problem cut_for_speed(const Context& context, const Problem& problem);

}  // namespace backplane::cpu

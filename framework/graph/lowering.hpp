#pragma once

#include "graph/program.hpp"

namespace backplane::detail {

struct Lowered {
  Program program;  ///< that can run only if it is supported
  Support support;
};

/// Only asks the devices: it prepares, allocates and computes nothing.
Lowered lower(const Graph& graph, const Device& device, const RunnerOptions& options);

}  // namespace backplane::detail

#pragma once

#include <initializer_list>

#include "conv/axis.hpp"
#include "conv/kernels.hpp"

namespace backplane::openmp::conv {

/// The four axes of a copy that are pixels or taps.
struct BoxExtents {
  Quad counts{1, 1, 1, 1};
  Quad from{};
  Quad to{};
};

/// Copies a box that has up to four more axes, as matrices along the axes that suit `copy` best.
void transfer(CopyMatrix copy, const std::byte* from, std::byte* to, const BoxExtents& box,
              std::initializer_list<Extent> more);

}  // namespace backplane::openmp::conv

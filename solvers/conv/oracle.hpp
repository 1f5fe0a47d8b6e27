// What the checks of the three passes share. The reference is slow and works in f64, so it gets a
// convolution in tiles, and of a large one only some.
#pragma once

#include <algorithm>
#include <backplane/conv.hpp>
#include <random>
#include <vector>

namespace backplane::convolution {

struct Range {
  std::int64_t begin;
  std::int64_t end;
};

/// An array on the reference, as it is and without its signs.
struct Pair {
  Pair() = default;
  Pair(const Device& reference, const ConstHostView& view);

  Tensor plain;
  Tensor magnitudes;
};

/// The job's options with exact sums, and with no say in the algorithm.
ConvOptions for_reference(ConvOptions options);

/// The largest difference, each relative to its bound.
double worst_error(const ConstHostView& got, const Array& expected, const Array& bounds);

/// Keeps the first, the last and a seeded sample: `affordable` in all, and at least three.
template <class Tile>
void keep_sample(std::vector<Tile>& tiles, double affordable, std::uint64_t seed) {
  if (static_cast<double>(tiles.size()) <= std::max(affordable, 3.0)) return;
  std::swap(tiles[1], tiles.back());
  std::shuffle(tiles.begin() + 2, tiles.end(), std::mt19937_64(seed));
  tiles.resize(static_cast<std::size_t>(std::max(affordable, 3.0)));
}

}  // namespace backplane::convolution

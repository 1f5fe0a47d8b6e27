// Small data sets in MNIST's format.
#pragma once

#include <filesystem>
#include <string>

#include "support/dice.hpp"
#include "support/surroundings.hpp"

namespace backplane::tests {

/// An IDX file of unsigned bytes.
inline std::string idx_bytes(std::initializer_list<int> shape, const std::string& values) {
  std::string bytes{'\0', '\0', '\x08', static_cast<char>(shape.size())};
  for (const int extent : shape) {
    for (const int unit : {1 << 24, 1 << 16, 1 << 8, 1}) bytes += static_cast<char>(extent / unit % 256);
  }
  return bytes + values;
}

/// Writes `count` noisy 12 × 12 images, each with a bright row at the height that its label, of four, gives.
inline void write_stripes(const std::filesystem::path& folder, const std::string& part, int count) {
  constexpr int side = 12;
  Dice dice(static_cast<std::uint64_t>(count));
  std::string images;
  std::string labels;
  for (int image = 0; image < count; ++image) {
    const std::int64_t label = dice.integer(0, 3);
    labels += static_cast<char>(label);
    for (int pixel = 0; pixel < side * side; ++pixel)
      images += static_cast<char>(dice.integer(0, 60) + (pixel / side == 2 * label + 1 ? 190 : 0));
  }
  create_directories(folder);
  write_file(folder / (part + "-images-idx3-ubyte"), idx_bytes({count, side, side}, images));
  write_file(folder / (part + "-labels-idx1-ubyte"), idx_bytes({count}, labels));
}

}  // namespace backplane::tests

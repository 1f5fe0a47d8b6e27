// Labelled images, in a folder of files named and laid out as MNIST's.
#pragma once

#include <backplane/array.hpp>
#include <filesystem>
#include <optional>
#include <vector>

namespace backplane::network {

/// Where Debian's dataset-fashion-mnist puts its files.
inline constexpr const char* default_dataset_folder = "/usr/share/datasets/fashion-mnist";

struct Examples {
  Array images{Type::u8, {0, 0, 0}};  ///< [count, height, width]
  Array labels{Type::u8, {0}};

  [[nodiscard]] std::int64_t count() const { return labels.count(); }
};

struct Dataset {
  Examples training;
  Examples held_out;
  std::vector<std::filesystem::path> files;

  /// One more than the largest label.
  [[nodiscard]] std::int64_t classes() const;
};

/// Trains on the `train` files, or on the `t10k` ones if there are no others. `holdout` keeps that many of
/// their last images back. Without it, the `t10k` files are held out, or the last tenth if they are all there
/// is. Throws InvalidInput with the file and the cause.
Dataset read_dataset(const std::filesystem::path& folder, std::optional<std::int64_t> holdout = {});

}  // namespace backplane::network

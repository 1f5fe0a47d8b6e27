#pragma once

#include <backplane/backplane.hpp>
#include <backplane/layers.hpp>
#include <string>
#include <vector>

namespace backplane::tests {

struct LayerCase {
  struct Outcome {
    std::vector<Array> outputs;
    std::string implementation;
  };

  Operation operation;
  /// What an error is relative to, where that is more than the value.
  double scale = 1;

  /// On the same seeded data every time.
  [[nodiscard]] Outcome run(const Device& device) const;
  /// The largest, as a share of what the output's type allows.
  [[nodiscard]] double error(const Outcome& actual, const Outcome& expected) const;
  [[nodiscard]] std::string name() const;
};

/// What convolutional networks, transformers and their training are made of, in several tiles and with
/// ragged ends.
std::vector<LayerCase> common_layers(Type type);
/// The same in f32, with an axis of each input running backwards.
std::vector<LayerCase> flipped_layers();

}  // namespace backplane::tests

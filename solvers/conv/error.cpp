// A tile of the forward pass is some images, and some output rows along the first spatial axis, with the
// input rows that those read.
#include <algorithm>
#include <backplane/convolution/workload.hpp>
#include <cmath>

#include "conv/oracle.hpp"

namespace backplane::convolution {
namespace {

// In products. The budget is about a second of the reference for each of its two passes.
constexpr double tile_products = 2e7;
constexpr double budget_products = 1e9;

struct Tile {
  Range images;
  Range rows;
};

std::vector<Tile> choose_tiles(const Dims& w, const Dims& y, std::uint64_t seed) {
  const double row_products = static_cast<double>(element_count(y)) /
                              static_cast<double>(y[0] * y[1] * y[2]) * static_cast<double>(element_count(w));
  const auto fitting = std::max<std::int64_t>(1, static_cast<std::int64_t>(tile_products / row_products));
  const std::int64_t rows = std::min(fitting, y[2]);
  const std::int64_t images = fitting / rows;
  std::vector<Tile> tiles;
  for (std::int64_t image = 0; image < y[0]; image += images) {
    for (std::int64_t row = 0; row < y[2]; row += rows) {
      tiles.push_back({{image, std::min(image + images, y[0])}, {row, std::min(row + rows, y[2])}});
    }
  }
  keep_sample(tiles, budget_products / (row_products * static_cast<double>(rows * images)), seed);
  return tiles;
}

}  // namespace

double measure_error(const Job& job, const Operands& operands, const Array& y, const Device& reference,
                     const Properties& plan) {
  const Layer& layer = job.layer;
  const Pair w(reference, operands.w.view());
  const Pair bias = job.bias ? Pair(reference, operands.bias.view()) : Pair();
  const std::int64_t stride = layer.options.stride[0];
  const std::int64_t window = (layer.w[2] - 1) * layer.options.dilation[0] + 1;

  double worst = 0;
  for (const Tile& tile : choose_tiles(layer.w, y.shape(), job.seed)) {
    const Range images = tile.images;
    const Range rows = tile.rows;
    const Range read{rows.begin * stride - layer.options.padding[0],
                     (rows.end - 1) * stride - layer.options.padding[0] + window};
    const std::int64_t first = std::clamp<std::int64_t>(read.begin, 0, layer.x[2] - 1);
    const std::int64_t last = std::clamp(read.end, first + 1, layer.x[2]);
    const Pair x(reference, operands.x.view().slice(0, images.begin, images.end).slice(2, first, last));

    ConvOptions options = for_reference(layer.options);
    options.padding[0] = first - read.begin;
    options.high_padding[0] = read.end - last;
    const auto tile_of = [&](const Array& outputs) {
      return outputs.view().slice(0, images.begin, images.end).slice(2, rows.begin, rows.end);
    };
    const Pair residual = job.residual ? Pair(reference, tile_of(operands.residual)) : Pair();
    Array expected = conv(x.plain, w.plain, bias.plain, residual.plain, options).to_host();
    if (plan.contains("relu_of_nan")) {
      std::ranges::replace_if(expected.values<double>(), [](double value) { return std::isnan(value); }, 0);
    }
    const Array bounds =
        conv(x.magnitudes, w.magnitudes, bias.magnitudes, residual.magnitudes, options).to_host();
    worst = std::max(worst, worst_error(tile_of(y), expected, bounds));
  }
  return worst;
}

}  // namespace backplane::convolution

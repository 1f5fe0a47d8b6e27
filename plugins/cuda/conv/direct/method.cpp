#include "conv/direct/method.hpp"

#include <algorithm>
#include <backplane/plugin/element.hpp>
#include <limits>
#include <optional>

#include "conv/direct/kernels.hpp"

namespace backplane::cuda::conv::direct {
namespace {

std::optional<Variant> variant_for(const Problem& problem) {
  const std::int64_t filters = problem.w.extents[0];
  const std::int64_t channels = problem.w.extents[1];
  if (problem.pass != plugin::ConvPass::forward || plugin::element_size(problem.type()) != element_bytes ||
      problem.spatial_rank() != 2 || problem.groups != 1 ||
      problem.dilation != std::vector<std::int64_t>{1, 1} || filters % filter_multiple != 0 ||
      filters > most_filters) {
    return std::nullopt;
  }
  const Arithmetic of_halves =
      problem.precision.accumulate_f16 ? Arithmetic::f16_with_f16_sums : Arithmetic::f16;
  for (const Variant& variant : variants(problem.type() == BP_BF16 ? Arithmetic::bf16 : of_halves)) {
    if (variant.filter_rows == problem.w.extents[2] &&
        variant.step == std::min<std::int64_t>(problem.stride[0], variant.filter_rows) &&
        problem.w.extents[3] * channels * element_bytes <= std::int64_t{variant.chunks} * chunk_bytes &&
        (!variant.pairs || channels % 2 == 0)) {
      return variant;
    }
  }
  return std::nullopt;
}

/// The kernel counts in 32 bits, with room for what it adds to these.
int small(std::int64_t value) {
  if (value > std::numeric_limits<int>::max() / 2)
    plugin::decline("has no algorithm 'direct' for rows, strides or padding as large as these");
  return static_cast<int>(value);
}

Arguments arguments_for(const Problem& piece, const Variant& variant) {
  const std::int64_t pixel_bytes = piece.x.extents[1] * element_bytes;
  const std::int64_t across = divide_up(small(piece.y.extents[3]), tile_pixels);
  const std::int64_t down = divide_up(small(piece.y.extents[2]), variant.rows);
  const int column_stride = small(piece.stride[1] * pixel_bytes);
  // How far the tiles reach, since lanes beyond the edges compute their places too.
  small(across * tile_pixels * column_stride);
  small(down * variant.rows * piece.stride[0]);
  small(across * tile_pixels * variant.rows * piece.y.extents[1] * element_bytes);
  return {.relu = piece.relu,
          .x_rows = small(piece.x.extents[2]),
          .x_columns = small(piece.x.extents[3] * pixel_bytes),
          .row_stride = small(piece.stride[0]),
          .column_stride = column_stride,
          .row_padding = small(piece.padding[0]),
          .column_padding = small(piece.padding[1] * pixel_bytes),
          .span = small(piece.w.extents[3] * pixel_bytes),
          .filters = small(piece.y.extents[1]),
          .y_rows = small(piece.y.extents[2]),
          .y_pixels = small(piece.y.extents[3]),
          .tiles_across = static_cast<unsigned>(across),
          .tiles_down = static_cast<unsigned>(down),
          .tiles = static_cast<unsigned>(small(piece.y.extents[0] * down * across))};
}

/// What counts is the architecture that the card's code was compiled for, which may be older than the card.
void require_instructions(const Queue& queue, const Variant& variant, bp_type type) {
  queue.make_current();
  cudaFuncAttributes attributes{};
  cuda::check(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(variant.kernel)),
              "loading a kernel");
  if (const int needed = type == BP_BF16 ? 80 : 75; attributes.ptxVersion < needed) {
    plugin::decline("has no algorithm 'direct' in " + plugin::type_name(type) + " below sm_" +
                    std::to_string(needed) + ", and this card runs code for sm_" +
                    std::to_string(attributes.ptxVersion));
  }
}

}  // namespace

bool applies(const Problem& problem) { return variant_for(problem).has_value(); }

Method compile(const Queue& queue, const Problem& piece) {
  const std::optional<Variant> variant = variant_for(piece);
  if (!variant) plugin::decline("has no algorithm 'direct' for this");
  require_instructions(queue, *variant, piece.type());
  const Arguments arguments = arguments_for(piece, *variant);
  const auto filter_warps = static_cast<unsigned>(divide_up(arguments.filters, tile_filters));
  const dim3 block{warp_size, filter_warps, block_threads / warp_size / filter_warps};
  const Launch launch{static_cast<unsigned>(divide_up(arguments.tiles, block.z)), block};
  return {.name = name,
          .implementation = "direct tensor-core kernel",
          .notes = "tensor cores, strict NaN propagation",
          .tensor_cores = true,
          .fuses_epilogue = true,
          .run = [&queue, kernel = variant->kernel, launch, arguments](const Buffers& buffers) {
            Arguments call = arguments;
            call.x = buffers.x;
            call.w = buffers.w;
            call.bias = buffers.bias;
            call.residual = buffers.residual;
            call.y = buffers.y;
            queue.launch(kernel, launch, call);
          }};
}

}  // namespace backplane::cuda::conv::direct

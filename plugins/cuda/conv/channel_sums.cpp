#include "conv/channel_sums.hpp"

#include <algorithm>
#include <backplane/plugin/copy.hpp>
#include <bit>

#include "conv/kernels.hpp"

namespace backplane::cuda::conv {
namespace {

constexpr std::size_t shared_bytes = block_threads * sizeof(double);

/// One launch, not yet sliced.
struct Stage {
  Stage(const View& from, const View& to) : terms(from), sums(to) {
    bp_tensor of_a_channel = terms;
    of_a_channel.extents[1] = 1;
    std::vector<plugin::CopyLoop> loops = plugin::copy_loops(of_a_channel, of_a_channel);
    std::ranges::reverse(loops);
    loops.resize(4, {1, 0, 0});
    const auto loop = [&](int depth) { return Loop{loops[depth].extent, loops[depth].source_stride}; };
    arguments = {.term_type = terms.type,
                 .channel = {terms.extents[1], terms.strides[1]},
                 .row = loop(0),
                 .outer = {loop(1), loop(2), loop(3)},
                 .sum_type = sums.type,
                 .sum_stride = sums.strides[1]};

    // A warp reads along whichever of the two is closer in memory.
    const bool along_channels =
        arguments.row.extent == 1 || std::abs(arguments.channel.stride) < std::abs(arguments.row.stride);
    const std::int64_t wanted = along_channels ? std::min<std::int64_t>(terms.extents[1], warp_size) : 1;
    const unsigned lanes = std::bit_ceil(static_cast<unsigned>(wanted));
    launch = {static_cast<unsigned>(divide_up(terms.extents[1], lanes)),
              {lanes, block_threads / lanes},
              shared_bytes};
    arguments.runs_per_row = divide_up(arguments.row.extent, std::int64_t{terms_per_thread} * launch.block.y);
    arguments.runs = arguments.runs_per_row * loops[1].extent * loops[2].extent * loops[3].extent;
  }

  void run(const Queue& queue, const Buffers& buffers) const {
    SumArguments call = arguments;
    call.terms = terms.address(buffers);
    call.sums = sums.address(buffers);
    queue.launch(sum_kernel(), launch, call);
  }

  View terms;
  View sums;
  SumArguments arguments{};
  Launch launch;
};

}  // namespace

ChannelSums sum_channels(const Queue& queue, const View& terms, const View& sums,
                         std::size_t workspace_limit) {
  const Stage whole(terms, sums);
  const std::int64_t slots = queue.load(sum_kernel(), whole.launch.block, shared_bytes);
  const std::int64_t channels = terms.extents[1];
  const auto fitting = static_cast<std::int64_t>(workspace_limit / sizeof(double) / channels);
  const std::int64_t slices = std::min({whole.arguments.runs, slots / whole.launch.grid.x, fitting});
  if (slices < 2) return {0, [&queue, whole](const Buffers& buffers) { whole.run(queue, buffers); }};

  // Few channels would leave most of the card idle, so slices of the terms are summed first.
  View partial;
  static_cast<bp_tensor&>(partial) = {
      .type = BP_F64, .rank = 2, .extents = {slices, channels}, .strides = {channels, 1}};
  partial.home = &Buffers::workspace;
  Stage first(terms, partial);
  first.launch.grid.y = static_cast<unsigned>(slices);
  return {partial.bytes(), [&queue, first, second = Stage(partial, sums)](const Buffers& buffers) {
            first.run(queue, buffers);
            second.run(queue, buffers);
          }};
}

}  // namespace backplane::cuda::conv

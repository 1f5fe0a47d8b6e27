#include "conv/assembly.hpp"

#include <algorithm>
#include <map>

#include "conv/channel_sums.hpp"
#include "conv/kernels.hpp"
#include "copy/plan.hpp"

namespace backplane::cuda::conv {
namespace {

Step copy_step(const Queue& queue, const View& from, const View& to) {
  return [from, to, copy = copy::StridedCopy(queue, from, to)](const Buffers& buffers) {
    copy(from.address(buffers), to.address(buffers));
  };
}

Step epilogue_step(const Queue& queue, const Problem& piece) {
  const Kernel<EpilogueArguments> kernel = epilogue_kernel(piece.type());
  const std::int64_t blocks = std::min<std::int64_t>(
      divide_up(static_cast<std::int64_t>(piece.y.bytes()), epilogue_bytes * block_threads),
      queue.load(kernel, block_threads));
  const EpilogueArguments arguments{.relu = piece.relu,
                                    .count = piece.y.count(),
                                    .channels = piece.y.extents[1],
                                    .channel_stride = piece.y.strides[1]};
  return [&queue, kernel, blocks, arguments](const Buffers& buffers) {
    EpilogueArguments call = arguments;
    call.y = buffers.y;
    call.bias = buffers.bias;
    call.residual = buffers.residual;
    queue.launch(kernel, {static_cast<unsigned>(blocks), block_threads}, call);
  };
}

/// Runs `step` on the addresses of the piece, with the workspace from `used_bytes` on.
Step bound(Step step, const Problem& piece, std::size_t used_bytes) {
  std::vector<View> views;
  for (const View* view : piece.views()) views.push_back(*view);
  return [step = std::move(step), views, used_bytes](const Buffers& buffers) {
    Buffers inner{.workspace = buffers.workspace + used_bytes};
    for (const View& view : views) inner.*view.role = view.address(buffers);
    step(inner);
  };
}

class Assembly {
 public:
  Assembly(const Queue& queue, const Core& core) : queue_(queue), core_(core) {}

  /// The first `used_bytes` of the workspace are not the piece's to use.
  void add_piece(const Problem& piece, std::size_t used_bytes) {
    const Problem inner = packed(piece, core_.channels, used_bytes);
    const std::vector<const View*> given = piece.views();
    const std::vector<const View*> taken = inner.views();
    Step unpack;
    std::size_t output_bytes = 0;
    for (std::size_t i = 0; i < given.size(); ++i) {
      const bool written = given[i]->role == piece.output();
      if (written) output_bytes = given[i]->bytes();
      if (given[i]->home == taken[i]->home) continue;
      if (std::ranges::count(repacked_, given[i]->name) == 0) repacked_.emplace_back(given[i]->name);
      if (written) {
        unpack = copy_step(queue_, *taken[i], *given[i]);
      } else {
        steps_.push_back(copy_step(queue_, *given[i], *taken[i]));
      }
    }

    const Method core = piece.all_zero ? zeros(piece.output(), output_bytes) : compiled(inner);
    workspace_bytes_ = std::max(workspace_bytes_, used_bytes + core.workspace_bytes);
    steps_.push_back(bound(core.run, inner, used_bytes));
    if (piece.has_epilogue() && !core.fuses_epilogue)
      steps_.push_back(bound(epilogue_step(queue_, inner), inner, used_bytes));
    if (unpack) steps_.push_back(std::move(unpack));
  }

  /// Each piece writes a gradient of its own, so that their sum is not rounded again for every one.
  void add_summed_pieces(Pieces pieces) {
    const View dw = pieces.front().w;
    std::size_t used_bytes = 0;
    for (Problem& piece : pieces) piece.w = place_in_workspace(dw, core_.channels, used_bytes);
    for (const Problem& piece : pieces) add_piece(piece, used_bytes);

    View terms = pieces.front().w;
    terms.rank = 2;
    terms.extents[0] = std::ssize(pieces);
    terms.extents[1] = dw.count();
    terms.strides[0] = pieces[1].w.shift / static_cast<std::int64_t>(dw.bytes() / dw.count());
    terms.strides[1] = 1;
    add_sums(terms, terms, 0);
    steps_.push_back(copy_step(queue_, pieces.front().w, dw));
  }

  void add_sums(const View& terms, const View& sums, std::size_t workspace_limit) {
    ChannelSums summation = sum_channels(queue_, terms, sums, workspace_limit);
    workspace_bytes_ = std::max(workspace_bytes_, summation.workspace_bytes);
    steps_.push_back(std::move(summation.run));
  }

  Method finish(const Problem& whole) && {
    Method method = cores_.empty() ? zeros(nullptr, 0) : cores_.begin()->second;
    for (const auto& [shape, core] : cores_) {
      method.tensor_cores = method.tensor_cores && core.tensor_cores;
      method.deterministic = method.deterministic && core.deterministic;
    }
    if (whole.has_epilogue()) {
      method.implementation += method.fuses_epilogue ? ", fused epilogue" : ", separate epilogue";
      if (!method.fuses_epilogue) method.notes += ", rounded before the epilogue";
    }
    for (const std::string& name : repacked_) method.implementation += ", " + name + " repacked";
    if (computed_pieces_ > 1) method.implementation += ", in " + std::to_string(computed_pieces_) + " pieces";
    method.workspace_bytes = workspace_bytes_;
    method.run = [steps = std::move(steps_)](const Buffers& buffers) {
      for (const Step& step : steps) step(buffers);
    };
    return method;
  }

 private:
  [[nodiscard]] Method zeros(View::Buffer output, std::size_t bytes) const {
    return {.name = zeros_name,
            .implementation = "zeros, since no sum has a term",
            .notes = "exact",
            .run = [&queue = queue_, output, bytes](const Buffers& buffers) {
              queue.fill(buffers.*output, 0, bytes);
            }};
  }

  const Method& compiled(const Problem& piece) {
    ++computed_pieces_;
    const std::string shape = describe(piece);
    if (!cores_.contains(shape)) cores_.emplace(shape, core_.compile(piece));
    return cores_.at(shape);
  }

  const Queue& queue_;
  const Core& core_;
  std::map<std::string, Method> cores_;
  std::vector<Step> steps_;
  std::vector<std::string> repacked_;
  std::size_t workspace_bytes_ = 0;
  std::size_t computed_pieces_ = 0;
};

}  // namespace

Method assemble(const Queue& queue, const Problem& whole, const Pieces& pieces, const Core& core,
                std::size_t workspace_limit) {
  Assembly assembly(queue, core);
  if (whole.pass == plugin::ConvPass::weights_gradient && pieces.size() > 1) {
    assembly.add_summed_pieces(pieces);
  } else {
    for (const Problem& piece : pieces) assembly.add_piece(piece, 0);
  }
  if (whole.dbias) assembly.add_sums(whole.y, *whole.dbias, workspace_limit);
  return std::move(assembly).finish(whole);
}

}  // namespace backplane::cuda::conv

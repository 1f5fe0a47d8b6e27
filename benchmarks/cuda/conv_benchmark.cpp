// The cuda plugin's convolutions in f16 against cuDNN called directly, on the same buffers and stream:
// cuda_conv_benchmark [LAYER_LIST]
#include <array>
#include <backplane/backplane.hpp>
#include <backplane/convolution/layer.hpp>
#include <cstdio>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "cudnn_calls.hpp"
#include "interleave.hpp"
#include "targets.hpp"

namespace backplane::benchmarks {
namespace {

using convolution::Layer;
using Enqueue = std::function<void()>;

constexpr int turns = 21;
constexpr int calls_a_turn = 200;
// Two engines differ by a few roundings to f16, and a wrong one by about 1.
constexpr double largest_difference = 2e-2;

/// Without a list: the stem of ResNet-50, a layer of each of its stages, and a depthwise one.
constexpr std::array default_layers{"mb32ic3ih224oc64kh7sh2ph3", "mb32ic64ih56oc64kh3ph1",
                                    "mb32ic512ih28oc128kh1",     "mb32ic256ih14oc256kh3ph1",
                                    "mb32ic512ih7oc2048kh1",     "g128mb32ic128ih56oc128kh3ph1"};

std::function<void()> batch(const Device& device, const Enqueue& enqueue, int calls) {
  return [&device, enqueue, calls] {
    for (int i = 0; i < calls; ++i) enqueue();
    device.synchronize();
  };
}

/// By short batches of all, and then long ones of the best few.
CudnnCall fastest(const Device& device, std::vector<CudnnCall> calls) {
  if (calls.empty()) throw Unsupported("cuDNN has no engine for this layer");
  for (const auto& [length, kept] : {std::pair<int, std::size_t>{3, 8}, {calls_a_turn, 1}}) {
    std::vector<std::function<void()>> rivals;
    rivals.reserve(calls.size());
    for (const CudnnCall& call : calls) rivals.push_back(batch(device, call.enqueue, length));
    const std::vector<Turns> seconds = interleave(rivals, 3);
    std::multimap<double, CudnnCall> ranking;
    for (std::size_t i = 0; i < calls.size(); ++i) ranking.emplace(median(seconds[i]), calls[i]);
    calls.clear();
    for (const auto& [time, call] : ranking) {
      if (calls.size() < kept) calls.push_back(call);
    }
  }
  return calls.front();
}

enum class Engines { all, exact };

/// The plugin's seconds for one call, and those of the fastest of cuDNN's `engines`.
std::pair<Turns, Turns> race(const Device& device, const Layer& layer, Engines engines) {
  if (layer.x.size() < 4) throw InvalidInput("cuDNN takes no 1-D layer as it is; give it a height of 1");
  const auto random = [&](const Dims& shape, std::uint64_t seed) {
    Tensor tensor = Tensor::allocate(device, Layout::channels_last(Type::f16, shape));
    tensor.upload(Array::random(Type::f16, shape, seed).view());
    return tensor;
  };
  const Tensor x = random(layer.x, 1);
  const Tensor w = random(layer.w, 2);
  const Tensor y = Tensor::allocate(device, Layout::channels_last(Type::f16, layer.y()));

  std::vector<CudnnCall> calls = cudnn_calls(x, w, y, layer.options);
  if (engines == Engines::exact) std::erase_if(calls, [](const CudnnCall& call) { return !call.exact; });
  const CudnnCall best = fastest(device, calls);
  const Plan plan =
      conv_operation({.x = Operand::of("x", x), .w = Operand::of("w", w), .y = Operand::of("y", y)},
                     layer.options)
          .prepare(device);
  const Tensor workspace = plan.allocate_workspace();
  const Enqueue ours = [&] { plan.execute({x, w, y}, {.workspace = &workspace}); };

  const auto answer_of = [&](const Enqueue& enqueue) {
    y.fill(std::numeric_limits<double>::quiet_NaN());
    enqueue();
    return y.to_host();
  };
  const std::string name = to_descriptor(layer);
  if (const double difference = relative_error(answer_of(ours), answer_of(best.enqueue));
      !(difference <= largest_difference))
    throw Error(name + ": cuda and cuDNN differ by " + std::to_string(difference));

  std::vector<Turns> seconds =
      interleave({batch(device, ours, calls_a_turn), batch(device, best.enqueue, calls_a_turn)}, turns);
  for (Turns& each : seconds) {
    for (double& time : each) time /= calls_a_turn;
  }
  std::printf("  %s\n    cuda %.1f us (%s), cuDNN %.1f us (engine %d)\n", name.c_str(),
              1e6 * median(seconds[0]), plan.properties().at("algorithm").c_str(), 1e6 * median(seconds[1]),
              static_cast<int>(best.engine));
  return {seconds[0], seconds[1]};
}

bool on_the_thin_layer(const Device& device, Type accumulate) {
  std::printf("The thin layer with sums in %s, by default, against the best of all engines\n",
              to_string(accumulate).c_str());
  Layer layer = convolution::parse_descriptor(convolution::thin_descriptor);
  layer.options.accumulate = accumulate;
  const auto [ours, theirs] = race(device, layer, Engines::all);
  return meets("speed over cuDNN's best engine", ratio(theirs, ours), 1.6);
}

bool on_a_list(const Device& device, std::vector<Layer> layers) {
  std::printf("The list, with both searching the same engines of cuDNN, and totalled by repeats\n");
  Turns our_total(turns);
  Turns their_total(turns);
  for (Layer& layer : layers) {
    layer.options.tuning = {.algorithm = "cudnn", .search = Search::exhaustive};
    const auto [ours, theirs] = race(device, layer, Engines::exact);
    for (int turn = 0; turn < turns; ++turn) {
      our_total[turn] += static_cast<double>(layer.repeats) * ours[turn];
      their_total[turn] += static_cast<double>(layer.repeats) * theirs[turn];
    }
  }
  return meets("share of the direct calls' speed", ratio(their_total, our_total), 1 / 1.03);
}

bool run_all(const char* list) {
  std::vector<Layer> layers;
  if (list) {
    layers = convolution::read_layer_list(list);
  } else {
    for (const char* descriptor : default_layers) layers.push_back(convolution::parse_descriptor(descriptor));
  }
  const Device device = open_device("cuda");
  std::printf("%s\n", device.info().name.c_str());
  bool met = true;
  for (const Type accumulate : {Type::f32, Type::f16}) met = on_the_thin_layer(device, accumulate) && met;
  return on_a_list(device, layers) && met;
}

}  // namespace
}  // namespace backplane::benchmarks

int main(int count, char** words) {
  return backplane::benchmarks::exit_status(
      [&] { return backplane::benchmarks::run_all(count > 1 ? words[1] : nullptr); });
}

// The cpu backend against oneDNN called directly, on the same buffers, in f32 and NHWC.
#include <omp.h>

#include <backplane/backplane.hpp>
#include <backplane/convolution/layer.hpp>
#include <backplane/peak.hpp>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <span>

#include "interleave.hpp"
#include "onednn_versions.hpp"

namespace bp = backplane;

namespace {

using bp::convolution::Layer;
using dnnl::memory;

constexpr const char* usage = "usage: cpu_benchmark [DESCRIPTOR... | --list FILE] [--batch N]";

memory::dims dims(const bp::Dims& values) { return {values.begin(), values.end()}; }

memory wrap(const dnnl::engine& engine, const bp::Tensor& tensor, std::int64_t groups = 1) {
  memory::dims shape = dims(tensor.shape());
  memory::dims strides = dims(tensor.strides());
  if (groups > 1) {
    shape[0] /= groups;
    strides.insert(strides.begin(), strides[0] * shape[0]);
    shape.insert(shape.begin(), groups);
  }
  return {{shape, memory::data_type::f32, strides}, engine, tensor.address()};
}

// As oneDNN's own examples do it: weights packed once, and everything bound in advance.
std::function<void()> direct_call(const bp::ConvOptions& options, const bp::Tensor& x, const bp::Tensor& w,
                                  const bp::Tensor& y) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  std::unordered_map<int, memory> arguments{{DNNL_ARG_SRC, wrap(engine, x)}, {DNNL_ARG_DST, wrap(engine, y)}};
  memory given = wrap(engine, w, options.groups);
  memory::dims gaps = dims(options.dilation);
  for (auto& gap : gaps) --gap;
  const auto description = bp::cpu::describe_conv(
      engine,
      {.x = arguments[DNNL_ARG_SRC].get_desc(),
       .w = {bp::cpu::shape_of(given.get_desc()), memory::data_type::f32, memory::format_tag::any},
       .y = arguments[DNNL_ARG_DST].get_desc(),
       .stride = dims(options.stride),
       .gaps = gaps,
       .low_padding = dims(options.padding),
       .high_padding = dims(options.high_padding)},
      {});
  memory& packed = arguments[DNNL_ARG_WEIGHTS] = memory(description.weights_desc(), engine);
  dnnl::reorder(given, packed).execute(stream, given, packed);
  return [engine, stream, arguments, primitive = dnnl::convolution_forward(description)]() mutable {
    primitive.execute(stream, arguments);
    stream.wait();
  };
}

struct Seconds {
  double direct = 0;
  double cpu = 0;
};

// Prints the layer's row. `peak` is in operations a second.
Seconds time_layer(const bp::Device& device, const Layer& layer, double peak) {
  const auto random = [&](const bp::Dims& shape) {
    bp::Tensor tensor = bp::Tensor::allocate(device, bp::Layout::channels_last(bp::Type::f32, shape));
    tensor.upload(bp::Array::random(bp::Type::f32, shape, 1).view());
    return tensor;
  };
  const bp::Tensor x = random(layer.x);
  const bp::Tensor w = random(layer.w);
  const bp::Tensor y = random(layer.y());

  const auto direct = direct_call(layer.options, x, w, y);
  direct();
  const bp::Array expected = y.to_host();
  y.fill(0);
  const bp::Plan plan = bp::conv_operation({.x = bp::Operand::of("x", x),
                                            .w = bp::Operand::of("w", w, bp::Role::constant),
                                            .y = bp::Operand::of("y", y)},
                                           layer.options)
                            .prepare(device);
  const bp::Tensor workspace = plan.allocate_workspace();
  const auto through_backplane = [&] { plan.execute({x, w, y}, {.workspace = &workspace}); };
  through_backplane();
  if (!(relative_error(y.to_host(), expected) <= bp::tolerance(bp::Type::f32)))
    throw bp::Error("the two answers differ on " + to_descriptor(layer));

  // An even number of turns, so that each goes first as often.
  const auto turns = bp::benchmarks::interleave({direct, through_backplane}, 200);
  const double ratio = bp::benchmarks::ratio(turns[1], turns[0]);
  const double seconds = bp::benchmarks::median(turns[0]);
  const std::int64_t products = y.layout().count() * (w.layout().count() / layer.w[0]);
  std::printf("%11.3f  %10.3f  %16.2f  %-30s  %s\n", 1e3 * seconds, ratio,
              2 * static_cast<double>(products) / std::ranges::min(turns[0]) / peak,
              plan.properties().at("algorithm").c_str(), to_descriptor(layer).c_str());
  return {seconds, seconds * ratio};
}

std::vector<Layer> layers_of(std::span<char*> words) {
  std::vector<Layer> layers;
  std::int64_t batch = 0;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (!word.starts_with('-')) {
      layers.push_back(bp::convolution::parse_descriptor(word));
      continue;
    }
    const std::string_view value = ++i < words.size() ? words[i] : "";
    if (word == "--list" && !value.empty()) {
      std::ranges::move(bp::convolution::read_layer_list(value), std::back_inserter(layers));
    } else if (word != "--batch" || std::from_chars(value.begin(), value.end(), batch).ptr != value.end() ||
               batch < 1) {
      throw bp::InvalidInput(usage);
    }
  }
  if (layers.empty()) layers.push_back(bp::convolution::parse_descriptor(bp::convolution::thin_descriptor));
  for (Layer& layer : layers) layer.x[0] = batch > 0 ? batch : layer.x[0];
  return layers;
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<Layer> layers = layers_of({words + 1, words + count});
  const bp::Device device = bp::open_device("cpu");
  omp_set_num_threads(device.threads());
  const double peak = bp::measure_peak(device).operations_per_second.value_or(NAN);
  std::printf("oneDNN %s on %d threads, whose peak is %.0f Gflop/s\n",
              device.info().properties.at("oneDNN").c_str(), device.threads(), peak / 1e9);
  std::printf("direct (ms)  cpu/direct  best turn / peak  %-30s  layer\n", "algorithm");
  Seconds total;
  for (const Layer& layer : layers) {
    const Seconds each = time_layer(device, layer, peak);
    total.direct += static_cast<double>(layer.repeats) * each.direct;
    total.cpu += static_cast<double>(layer.repeats) * each.cpu;
  }
  std::printf("By repeat count: direct %.3f ms, cpu %.3f ms; cpu takes %.4f times as long\n",
              1e3 * total.direct, 1e3 * total.cpu, total.cpu / total.direct);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

#include <backplane/plugin/conv.hpp>
#include <backplane/plugin/element.hpp>
#include <string>

#include "conv/kernels.hpp"
#include "launch.hpp"
#include "plans.hpp"

namespace backplane::kokkos {
namespace {

constexpr const char* algorithm = "direct";

template <class T>
Images<T> images_of(const bp_tensor& tensor, T* data) {
  Images<T> images{data, {1, 1, 1, 1, 1}, {}};
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const int to = axis < 2 ? axis : axis + 5 - tensor.rank;
    images.extents[to] = tensor.extents[axis];
    images.strides[to] = tensor.strides[axis];
  }
  return images;
}

// ConvGeometry has its defaults last, and the kernel needs them first.
Index3 spatial(const plugin::ConvGeometry& conv, std::array<Index, 3> values) {
  std::rotate(values.begin(), values.begin() + conv.spatial_rank(), values.end());
  return {values[0], values[1], values[2]};
}

template <class T>
class ConvPlan final : public plugin::Plan {
 public:
  ConvPlan(const plugin::ConvGeometry& conv, plugin::Request& request, const Context& context)
      : context_(context), conv_(conv), epilogue_(request), residual_(request.optional_operand("residual")) {
    const plugin::ConvPrecision precision(request);
    if (precision.tf32) plugin::decline("has no TF32");
    if (precision.accumulate_f16) plugin::decline("cannot accumulate in f16; its sums are in f32");

    constexpr Index warp = 32;
    const auto w = images_of<const T>(conv.w, nullptr).extents;
    const Index filters = w[0] / conv.groups;
    lanes_ = lanes_for<float>(context, filters);
    const Index width = on_gpu ? std::min(filters, warp) : lanes_;
    panels_ = {nullptr, width, divide_up(filters, width), filters, w[1], {w[2], w[3], w[4]}};
    plugin::Tuning(request).require({algorithm, false, true, conv.w.constant ? 0 : panel_bytes()});
  }

  ~ConvPlan() override {
    if (panels_.data) context_.memory.release(reinterpret_cast<bp_buffer>(panels_.data));
  }

  void list_algorithms(const plugin::Properties& algorithms) override {
    algorithms.set(algorithm, "sums in f32");
  }

  void prepare(const plugin::PlanInfo& info) override {
    info.set("implementation", lanes_ > 1 ? "direct, " + std::to_string(lanes_) + "-lane vectors" : "direct");
    info.set("algorithm", algorithm);
    info.set("deterministic", "yes");
    info.set("tensor_cores", "no");
    const std::size_t bytes = panel_bytes();
    if (conv_.w.constant && bytes > 0) {
      panels_.data = reinterpret_cast<float*>(context_.memory.allocate(bytes));
      pack(plugin::address<T>(conv_.w), panels_);
    } else {
      info.set_workspace(bytes);
    }
  }

  void execute(const plugin::Execution& call) override {
    Panels panels = panels_;
    if (!panels.data && panels.terms() > 0) {
      panels.data = call.workspace<float>();
      pack(call.data<T>(conv_.w), panels);
    }
    const std::optional<plugin::Operand>& bias = epilogue_.bias;
    const Convolution<T> conv{
        images_of<const T>(conv_.x, call.data<T>(conv_.x)),
        images_of(conv_.y, call.data<T>(conv_.y)),
        panels,
        spatial(conv_, conv_.stride),
        spatial(conv_, conv_.dilation),
        spatial(conv_, conv_.padding),
        bias ? call.data<T>(*bias) : nullptr,
        bias ? bias->strides[0] : 0,
        residual_ ? images_of<const T>(*residual_, call.data<T>(*residual_)) : Images<const T>{},
        epilogue_.relu};
    const auto& y = conv.y.extents;
    const Index3 extents{y[0] * y[2] * y[3], divide_up(y[4], strip_outputs),
                         conv_.groups * divide_up(panels.filters, lanes_)};
    with_lanes<float>(lanes_, [&](auto lanes) {
      launch("conv", context_.space, extents, ConvKernel<T, decltype(lanes)::value>{conv});
    });
  }

 private:
  [[nodiscard]] std::size_t panel_bytes() const {
    return conv_.groups * panels_.per_group * panels_.terms() * panels_.width * sizeof(float);
  }

  void pack(const T* w, const Panels& panels) const {
    launch("conv weights", context_.space, {conv_.groups * panels.per_group, panels.terms(), panels.width},
           PackKernel<T>{images_of(conv_.w, w), panels});
  }

  const Context& context_;
  plugin::ConvGeometry conv_;
  plugin::ConvEpilogue epilogue_;
  std::optional<plugin::Operand> residual_;
  int lanes_ = 1;
  Panels panels_{};  // has data, which it owns, only if the weights are constant
};

}  // namespace

std::unique_ptr<plugin::Plan> plan_conv(plugin::Request& request, const Context& context) {
  const plugin::ConvGeometry conv(request);
  if (conv.pass != plugin::ConvPass::forward)
    plugin::decline("has only conv's forward pass, and no gradients");
  switch (conv.x.type) {
    case BP_F32: return std::make_unique<ConvPlan<float>>(conv, request, context);
    case BP_F16: return std::make_unique<ConvPlan<Half>>(conv, request, context);
    case BP_BF16: return std::make_unique<ConvPlan<BFloat16>>(conv, request, context);
    default: plugin::decline("has no conv in " + plugin::type_name(conv.x.type));
  }
}

}  // namespace backplane::kokkos

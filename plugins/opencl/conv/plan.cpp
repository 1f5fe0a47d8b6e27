#include <backplane/plugin/conv.hpp>
#include <string>
#include <utility>

#include "conv_source.hpp"
#include "plans.hpp"

namespace backplane::opencl {
namespace {

#include "conv/arguments.h"

constexpr const char* algorithm = "direct";
constexpr int absent = -1;

// For each of the kernel's spatial axes, which of the operation's it is.
std::array<int, 3> spatial_order(const plugin::ConvGeometry& geometry) {
  std::array<int, 3> order{absent, absent, absent};
  const int rank = geometry.spatial_rank();
  for (int axis = 0; axis < rank; ++axis) order[3 - rank + axis] = axis;
  // A run lies along the last, so that should be long enough to fill one.
  const auto outputs = [&](int place) { return geometry.y.extents[order[place] + 2]; };
  for (int place = 1; place >= 3 - rank; --place) {
    if (outputs(2) < CONV_RUN && outputs(place) > outputs(2)) std::swap(order[place], order[2]);
  }
  return order;
}

class ConvPlan final : public plugin::Plan {
 public:
  ConvPlan(plugin::Request& request, Compiler& compiler)
      : compiler_(&compiler),
        geometry_(request),
        precision_(request),
        epilogue_(request),
        residual_(request.optional_operand("residual")),
        order_(spatial_order(geometry_)),
        real_bytes_(geometry_.x.type == BP_F64 ? 8 : 4) {
    const bp_type type = geometry_.x.type;
    if (type != BP_F64 && type != BP_F32 && type != BP_F16 && type != BP_BF16)
      plugin::decline("has no conv in " + plugin::type_name(type));
    compiler.target().require(type);
    describe();
    plugin::Tuning(request).require({algorithm, false, true, geometry_.w.constant ? 0 : packed_bytes()});
  }

  ~ConvPlan() override {
    if (constant_weights_ != nullptr) compiler_->queue().release(constant_weights_);
  }

  void list_algorithms(const plugin::Properties& algorithms) override { algorithms.set(algorithm, ""); }

  void prepare(const plugin::PlanInfo& info) override {
    const Program program{conv_source,
                          {{"REAL_BYTES", real_bytes_},
                           {"LANES", lanes_},
                           {"STORED_F16", geometry_.x.type == BP_F16},
                           {"STORED_BF16", geometry_.x.type == BP_BF16},
                           {"SUM_F16", precision_.accumulate_f16}}};
    compiler_->load(pack_, program, "conv_pack");
    compiler_->load(direct_, program, "conv_direct");
    if (!geometry_.w.constant) {
      info.set_workspace(packed_bytes());
    } else if (vectors_ > 0) {
      constant_weights_ = compiler_->queue().allocate(packed_bytes());
      pack(geometry_.w, memory_of(constant_weights_));
    }
    info.set("implementation",
             "direct, " + std::to_string(lanes_) + " filters by " + std::to_string(CONV_RUN) + " outputs");
    info.set("algorithm", algorithm);
    info.set("tensor_cores", "no");
    info.set("deterministic", "yes");
  }

  void execute(const plugin::Execution& call) override {
    cl_mem packed = memory_of(constant_weights_);
    if (!geometry_.w.constant) {
      packed = memory_of(call.raw().workspace);
      conv_.packed_origin = call.raw().workspace_offset / real_bytes_ / lanes_;
      pack(call[geometry_.w], packed);
    }
    const auto bind = [&](const std::optional<plugin::Operand>& operand, View& view) -> cl_mem {
      if (!operand) return nullptr;
      view = view_of(call[*operand]);
      return memory_of(call[*operand].buffer);
    };
    cl_mem x = bind(geometry_.x, conv_.x);
    cl_mem y = bind(geometry_.y, conv_.y);
    cl_mem bias = bind(epilogue_.bias, conv_.bias);
    cl_mem residual = bind(residual_, conv_.residual);
    direct_(tasks_, conv_, x, packed, bias, residual, y);
    compiler_->queue().flush();
  }

 private:
  void describe() {
    const Target& target = compiler_->target();
    conv_.groups = geometry_.groups;
    conv_.channels = geometry_.w.extents[1];
    conv_.filters = geometry_.w.extents[0] / conv_.groups;
    conv_.relu = epilogue_.relu ? 1 : 0;
    // A spare lane costs a core nothing, and a GPU a whole multiply-add.
    lanes_ = !target.cpu && conv_.filters == 1 ? 1 : target.vector_bytes / real_bytes_;
    conv_.blocks = divide_up(conv_.filters, lanes_);

    cl_long terms = conv_.channels;
    for (int place = 0; place < 3; ++place) {
      const int axis = order_[place];
      conv_.axes[place] = {1, 1, 1, 1, 1, 0};
      if (axis == absent) continue;
      conv_.axes[place] = {geometry_.x.extents[axis + 2], geometry_.y.extents[axis + 2],
                           geometry_.w.extents[axis + 2], geometry_.stride[axis],
                           geometry_.dilation[axis],      geometry_.padding[axis]};
      terms *= conv_.axes[place].taps;
    }
    const cl_long blocks = conv_.groups * conv_.blocks;
    conv_.block_stride = target.cpu ? terms : 1;
    conv_.term_stride = target.cpu ? 1 : blocks;
    conv_.runs = divide_up(conv_.axes[2].output, CONV_RUN);
    vectors_ = blocks * terms;
    tasks_ = geometry_.y.extents[0] * blocks * conv_.axes[0].output * conv_.axes[1].output * conv_.runs;
  }

  [[nodiscard]] std::size_t packed_bytes() const { return vectors_ * lanes_ * real_bytes_; }

  [[nodiscard]] View view_of(const bp_tensor& tensor) const {
    View view{origin_of(tensor), {tensor.strides[0]}};
    if (tensor.rank == 1) return view;
    view.strides[1] = tensor.strides[1];
    for (int place = 0; place < 3; ++place) {
      if (order_[place] != absent) view.strides[place + 2] = tensor.strides[order_[place] + 2];
    }
    return view;
  }

  void pack(const bp_tensor& w, cl_mem packed) {
    conv_.w = view_of(w);
    pack_(vectors_, conv_, memory_of(w.buffer), packed);
  }

  Compiler* compiler_;
  plugin::ConvGeometry geometry_;
  plugin::ConvPrecision precision_;  // TF32 is allowed, not demanded, so the products stay exact
  plugin::ConvEpilogue epilogue_;
  std::optional<plugin::Operand> residual_;
  std::array<int, 3> order_;
  int real_bytes_;
  int lanes_ = 1;
  Convolution conv_{};
  cl_long vectors_ = 0;  ///< of packed weights
  cl_long tasks_ = 0;
  bp_buffer constant_weights_ = nullptr;
  Kernel<Convolution, cl_mem, cl_mem> pack_;
  Kernel<Convolution, cl_mem, cl_mem, cl_mem, cl_mem, cl_mem> direct_;
};

}  // namespace

std::unique_ptr<plugin::Plan> plan_conv(plugin::Request& request, Compiler& compiler) {
  return std::make_unique<ConvPlan>(request, compiler);
}

}  // namespace backplane::opencl

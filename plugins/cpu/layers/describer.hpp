// All that differs between oneDNN 2.6 and 3 in the primitives of this folder.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

namespace backplane::cpu::layers {

#if DNNL_VERSION_MAJOR >= 3
using PoolingForward = dnnl::pooling_forward;
using PoolingBackward = dnnl::pooling_backward;
using SoftmaxForward = dnnl::softmax_forward;
#else
using PoolingForward = dnnl::pooling_v2_forward;
using PoolingBackward = dnnl::pooling_v2_backward;
using SoftmaxForward = dnnl::softmax_v2_forward;
#endif

/// Asks for oneDNN's first implementation of a primitive. Throws dnnl::error if there is none.
class Describer {
 public:
  explicit Describer(const dnnl::engine& engine, const dnnl::post_ops& after = {}) : engine_(&engine) {
    attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    attributes_.set_fpmath_mode(dnnl::fpmath_mode::strict);
    attributes_.set_post_ops(after);
  }

  template <class Primitive, class... Arguments>
  [[nodiscard]] typename Primitive::primitive_desc describe(const Arguments&... arguments) const {
#if DNNL_VERSION_MAJOR >= 3
    return {*engine_, arguments..., attributes_};
#else
    return {typename Primitive::desc(arguments...), attributes_, *engine_};
#endif
  }

  template <class... Arguments>
  [[nodiscard]] PoolingBackward::primitive_desc pooling_backward(const PoolingForward::primitive_desc& hint,
                                                                 const Arguments&... arguments) const {
#if DNNL_VERSION_MAJOR >= 3
    return {*engine_, arguments..., hint, attributes_};
#else
    return {PoolingBackward::desc(arguments...), attributes_, *engine_, hint};
#endif
  }

  [[nodiscard]] dnnl::eltwise_forward::primitive_desc eltwise(dnnl::algorithm function,
                                                              const dnnl::memory::desc& layout,
                                                              float alpha = 0, float beta = 0) const {
    constexpr auto inference = dnnl::prop_kind::forward_inference;
#if DNNL_VERSION_MAJOR >= 3
    return describe<dnnl::eltwise_forward>(inference, function, layout, layout, alpha, beta);
#else
    return describe<dnnl::eltwise_forward>(inference, function, layout, alpha, beta);
#endif
  }

 private:
  const dnnl::engine* engine_;
  dnnl::primitive_attr attributes_;
};

}  // namespace backplane::cpu::layers

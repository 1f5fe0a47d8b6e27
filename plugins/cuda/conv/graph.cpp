#include "conv/graph.hpp"

#include <optional>

namespace backplane::cuda::conv {
namespace {

/// The ids from first_virtual_id on are those of values between operations.
enum TensorId : std::int64_t { x_id = 1, w_id, y_id, bias_id, residual_id, first_virtual_id };

/// What cuDNN calls an operation and its parts.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  Attribute x;
  Attribute w;
  Attribute y;
  Attribute geometry;
  Attribute alpha;
  Attribute beta;
};

PassNames names_of(plugin::ConvPass pass) {
  switch (pass) {
    case plugin::ConvPass::forward:
      return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
    case plugin::ConvPass::data_gradient:
      return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
    default:
      return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
  }
}

cudnnDataType_t data_type(bp_type type) {
  switch (type) {
    case BP_F64: return CUDNN_DATA_DOUBLE;
    case BP_F16: return CUDNN_DATA_HALF;
    case BP_BF16: return CUDNN_DATA_BFLOAT16;
    default: return CUDNN_DATA_FLOAT;
  }
}

/// The type of everything between the sums and y.
bp_type wide_type(const Problem& problem) { return problem.type() == BP_F64 ? BP_F64 : BP_F32; }

Descriptor make_tensor(const bp_tensor& tensor, std::int64_t id) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, data_type(tensor.type))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, std::vector(tensor.extents, tensor.extents + tensor.rank))
      .set(CUDNN_ATTR_TENSOR_STRIDES, std::vector(tensor.strides, tensor.strides + tensor.rank))
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, tensor_alignment)
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, id >= first_virtual_id)
      .finalize("describing a tensor");
}

std::vector<std::int64_t> high_padding(const Problem& problem) {
  std::vector<std::int64_t> high;
  for (int axis = 0; axis < problem.spatial_rank(); ++axis) {
    // More engines take even padding, so use that wherever it gives the same outputs.
    const std::int64_t low = problem.padding[axis];
    const std::int64_t least = std::max<std::int64_t>(problem.overhang(axis), 0);
    high.push_back(low >= least && low < problem.overhang(axis) + problem.stride[axis] ? low : least);
  }
  return high;
}

// cuDNN infers the groups from the channels of x and w.
Descriptor make_convolution(const Problem& problem, const Descriptor& sum) {
  const Descriptor geometry =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE,
               data_type(problem.precision.accumulate_f16 ? BP_F16 : wide_type(problem)))
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, static_cast<std::int64_t>(problem.stride.size()))
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem.padding)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, high_padding(problem))
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, problem.dilation)
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem.stride)
          .finalize("describing the convolution");
  const PassNames names = names_of(problem.pass);
  Descriptor operation(names.operation);
  operation.set(names.x, make_tensor(problem.x, x_id))
      .set(names.w, make_tensor(problem.w, w_id))
      .set(names.y, sum)
      .set(names.geometry, geometry);
  const auto overwrite = [&](auto one) { operation.set(names.alpha, one).set(names.beta, decltype(one){0}); };
  if (problem.type() == BP_F64) {
    overwrite(1.0);
  } else {
    overwrite(1.0F);
  }
  return operation.finalize("describing the convolution");
}

/// Not finalized, so that a second input can be added.
Descriptor make_pointwise(const Problem& problem, cudnnPointwiseMode_t mode, const Descriptor& from,
                          const Descriptor& to) {
  const Descriptor function = Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                                  .set(CUDNN_ATTR_POINTWISE_MODE, mode)
                                  .set(CUDNN_ATTR_POINTWISE_MATH_PREC, data_type(wide_type(problem)))
                                  .finalize("describing the epilogue");
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, from)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, to);
}

}  // namespace

Descriptor make_graph(cudnnHandle_t handle, const Problem& piece, Epilogue epilogue) {
  struct Pointwise {
    cudnnPointwiseMode_t mode;
    std::optional<Descriptor> addend;
  };
  std::vector<Pointwise> chain;
  if (epilogue == Epilogue::fused) {
    // The precompiled engines match only this order.
    if (piece.residual) chain.push_back({CUDNN_POINTWISE_ADD, make_tensor(*piece.residual, residual_id)});
    if (piece.bias) chain.push_back({CUDNN_POINTWISE_ADD, make_tensor(*piece.bias, bias_id)});
    if (piece.relu) chain.push_back({CUDNN_POINTWISE_RELU_FWD, std::nullopt});
  }
  bp_tensor intermediate = piece.y;
  intermediate.type = wide_type(piece);
  const auto value_after = [&](std::size_t links) {
    return links == chain.size()
               ? make_tensor(piece.y, y_id)
               : make_tensor(intermediate, first_virtual_id + static_cast<std::int64_t>(links));
  };

  Descriptor latest = value_after(0);
  std::vector operations{make_convolution(piece, latest)};
  for (const auto& [mode, addend] : chain) {
    const Descriptor next = value_after(operations.size());
    Descriptor operation = make_pointwise(piece, mode, latest, next);
    if (addend) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *addend);
    operations.push_back(operation.finalize("describing the epilogue"));
    latest = next;
  }
  // The handle is deprecated here since cuDNN 9.8, and required before it.
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle)
      .finalize("building the graph");
}

Descriptor make_variant_pack(const Buffers& buffers) {
  std::vector<std::int64_t> ids;
  std::vector<void*> pointers;
  for (const auto& [id, address] : {std::pair{x_id, buffers.x},
                                    {w_id, buffers.w},
                                    {y_id, buffers.y},
                                    {bias_id, buffers.bias},
                                    {residual_id, buffers.residual}}) {
    if (!address) continue;
    ids.push_back(id);
    pointers.push_back(address);
  }
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, static_cast<void*>(buffers.workspace))
      .finalize("binding the tensors");
}

}  // namespace backplane::cuda::conv

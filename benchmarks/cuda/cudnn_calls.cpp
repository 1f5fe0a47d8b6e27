#include "cudnn_calls.hpp"

#include <cudnn_graph.h>

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>
#include <string>

namespace backplane::benchmarks {
namespace {

using Descriptor = cudnnBackendDescriptor_t;
using Name = cudnnBackendAttributeName_t;

constexpr std::int64_t workspace_bytes = std::int64_t{1} << 30;
constexpr std::array<std::int64_t, 3> tensor_ids{'x', 'w', 'y'};

void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw std::runtime_error(std::string("cuDNN: ") + cudnnGetErrorString(status));
}

template <class T>
void set(Descriptor descriptor, Name name, cudnnBackendAttributeType_t type, const T& value) {
  check(cudnnBackendSetAttribute(descriptor, name, type, 1, static_cast<const void*>(&value)));
}
void set(Descriptor descriptor, Name name, const Dims& values) {
  check(cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_INT64, values.size(), values.begin()));
}
void set(Descriptor descriptor, Name name, Descriptor part) {
  set(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part);
}

/// Returns how many there are.
std::int64_t get(Descriptor descriptor, Name name, cudnnBackendAttributeType_t type, std::int64_t most,
                 void* values) {
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(descriptor, name, type, most, &count, values));
  return count;
}

Descriptor finalized(Descriptor descriptor) {
  check(cudnnBackendFinalize(descriptor));
  return descriptor;
}

/// Owns all that the calls for one convolution need.
struct Session {
  explicit Session(const Device& device) : workspace(Tensor::allocate(device, Type::u8, {workspace_bytes})) {
    check(cudnnCreate(&handle));  // on the card that the allocation has made current
    check(cudnnSetStream(handle, static_cast<cudaStream_t>(device.native_stream())));
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    std::for_each(made.rbegin(), made.rend(), cudnnBackendDestroyDescriptor);
    cudnnDestroy(handle);
  }

  Descriptor make(cudnnBackendDescriptorType_t type) {
    check(cudnnBackendCreateDescriptor(type, &made.emplace_back()));
    return made.back();
  }

  Tensor workspace;
  cudnnHandle_t handle = nullptr;
  std::vector<Descriptor> made;
};

Descriptor describe(Session& session, const Tensor& tensor, std::int64_t id) {
  Descriptor made = session.make(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  set(made, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_HALF);
  set(made, CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.shape());
  set(made, CUDNN_ATTR_TENSOR_STRIDES, tensor.strides());
  set(made, CUDNN_ATTR_TENSOR_UNIQUE_ID, Dims{id});
  set(made, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Dims{16});
  return finalized(made);
}

Descriptor make_graph(Session& session, const Tensor& x, const Tensor& w, const Tensor& y,
                      const ConvOptions& options) {
  Descriptor geometry = session.make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  set(geometry, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
      options.accumulate == Type::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT);
  set(geometry, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION);
  set(geometry, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Dims{options.stride.size()});
  set(geometry, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, options.padding);
  // A descriptor gives the least high padding, and cuDNN has more engines for even padding.
  ConvOptions even = options;
  even.high_padding = options.padding;
  set(geometry, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS,
      (conv_shape(x.shape(), w.shape(), even) == y.shape() ? even : options).high_padding);
  set(geometry, CUDNN_ATTR_CONVOLUTION_DILATIONS, options.dilation);
  set(geometry, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, options.stride);

  Descriptor operation = session.make(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
  set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, describe(session, x, tensor_ids[0]));
  set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, describe(session, w, tensor_ids[1]));
  set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, describe(session, y, tensor_ids[2]));
  set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, finalized(geometry));
  set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F);
  set(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F);

  Descriptor graph = session.make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  set(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, finalized(operation));
  set(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, session.handle);
  return finalized(graph);
}

Descriptor bind(Session& session, const std::array<void*, 3>& addresses) {
  Descriptor pack = session.make(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  set(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, Dims{tensor_ids[0], tensor_ids[1], tensor_ids[2]});
  check(cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 3,
                                 static_cast<const void*>(addresses.data())));
  set(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, session.workspace.address());
  return finalized(pack);
}

std::vector<Descriptor> suggestions(Session& session, Descriptor graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristics = session.make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  set(heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
  set(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (cudnnBackendFinalize(heuristics) != CUDNN_STATUS_SUCCESS) return {};
  std::vector<Descriptor> found(
      get(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr));
  for (Descriptor& each : found) each = session.make(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  found.resize(get(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                   std::ssize(found), static_cast<void*>(found.data())));
  return found;
}

CudnnCall describe_engine(Session& session, Descriptor configuration) {
  Descriptor engine = session.make(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
      static_cast<void*>(&engine));
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::ssize(notes),
                   notes.data()));
  const std::array inexact{CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_FFT,
                           CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION};
  CudnnCall call{.exact = std::ranges::find_first_of(notes, inexact) == notes.end()};
  get(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &call.engine);
  return call;
}

}  // namespace

std::vector<CudnnCall> cudnn_calls(const Tensor& x, const Tensor& w, const Tensor& y,
                                   const ConvOptions& options) {
  const auto session = std::make_shared<Session>(x.device());
  Descriptor graph = make_graph(*session, x, w, y, options);
  Descriptor pack = bind(*session, {x.address(), w.address(), y.address()});
  std::vector<CudnnCall> calls;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_B, CUDNN_HEUR_MODE_FALLBACK}) {
    for (Descriptor configuration : suggestions(*session, graph, mode)) {
      Descriptor plan = session->make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      set(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      set(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, session->handle);
      if (cudnnBackendFinalize(plan) != CUDNN_STATUS_SUCCESS) continue;
      std::int64_t needed = 0;
      get(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &needed);
      if (needed > workspace_bytes ||
          cudnnBackendExecute(session->handle, plan, pack) != CUDNN_STATUS_SUCCESS)
        continue;
      calls.emplace_back(describe_engine(*session, configuration)).enqueue = [session, plan, pack] {
        check(cudnnBackendExecute(session->handle, plan, pack));
      };
    }
  }
  x.device().synchronize();
  return calls;
}

}  // namespace backplane::benchmarks

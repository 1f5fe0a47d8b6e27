// DLPack's capsules, in both directions. backplane/_dlpack.py speaks the protocol around them.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <backplane/error.hpp>

#include "native.hpp"

namespace backplane::python {
namespace {

namespace dlpack = nb::dlpack;

// DLManagedTensor and DLManagedTensorVersioned. nanobind's ndarray hides their flags.
struct Unversioned {
  static constexpr const char* name = "dltensor";
  static constexpr const char* used_name = "used_dltensor";

  dlpack::dltensor tensor;
  void* context;
  void (*deleter)(Unversioned*);
};
struct Versioned {
  static constexpr const char* name = "dltensor_versioned";
  static constexpr const char* used_name = "used_dltensor_versioned";
  static constexpr std::uint64_t read_only = 1;
  static constexpr std::uint64_t copied = 2;

  std::uint32_t major = 1;
  std::uint32_t minor = 0;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  dlpack::dltensor tensor;
};

using Code = dlpack::dtype_code;
constexpr std::array<std::pair<Type, Code>, 8> codes{{{Type::f64, Code::Float},
                                                      {Type::f32, Code::Float},
                                                      {Type::f16, Code::Float},
                                                      {Type::bf16, Code::Bfloat},
                                                      {Type::i64, Code::Int},
                                                      {Type::i32, Code::Int},
                                                      {Type::u8, Code::UInt},
                                                      {Type::boolean, Code::Bool}}};

dlpack::dtype dtype_of(Type type) {
  const Code code = std::ranges::find(codes, type, &std::pair<Type, Code>::first)->second;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

Type type_from(const dlpack::dtype& dtype) {
  for (const auto& [type, code] : codes) {
    if (dtype_of(type) == dtype) return type;
  }
  constexpr std::array families{"int", "uint", "float", "opaque", "bfloat", "complex"};
  const std::string family = dtype.code < families.size() ? families.at(dtype.code) : "float";
  throw InvalidInput("an array of " + family + std::to_string(dtype.bits) +
                     " cannot be used; convert it to float64, float32, float16, bfloat16, int64, int32, "
                     "uint8 or bool");
}

// Pinned memory is the host's, and managed memory works wherever the card's own does.
MemorySpace space_from(const dlpack::device& device) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
    case nb::device::rocm_host::value: return {};
    case nb::device::cuda_managed::value: return {MemorySpace::Kind::cuda, device.device_id};
    default: return {static_cast<MemorySpace::Kind>(device.device_type), device.device_id};
  }
}

// If this throws, the capsule is still the producer's to free.
template <class Managed>
ForeignArray consume(const nb::capsule& capsule) {
  auto* const managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::name));
  // Without flags there is no telling whether it may be written, and JAX's arrays may not.
  ForeignArray array{.read_only = true};
  if constexpr (std::same_as<Managed, Versioned>) {
    if (managed->major != 1) throw nb::buffer_error("the array's DLPack is not of version 1");
    array.read_only = (managed->flags & Versioned::read_only) != 0;
  }
  const dlpack::dltensor& tensor = managed->tensor;
  const auto rank = static_cast<std::size_t>(std::max(tensor.ndim, 0));
  array.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  array.layout = Layout::dense(type_from(tensor.dtype), Dims(std::span(tensor.shape, rank)));
  if (tensor.strides) array.layout.strides = Dims(std::span(tensor.strides, rank));
  array.space = space_from(tensor.device);
  PyCapsule_SetName(capsule.ptr(), Managed::used_name);
  // The deleter takes the GIL itself if it needs it.
  array.owner = std::shared_ptr<Managed>(managed, [](Managed* done) {
    if (done->deleter) call_or_sleep([&] { done->deleter(done); });
  });
  return array;
}

ForeignArray from_capsule(const nb::handle& object) {
  if (PyCapsule_IsValid(object.ptr(), Versioned::name))
    return consume<Versioned>(nb::borrow<nb::capsule>(object));
  if (PyCapsule_IsValid(object.ptr(), Unversioned::name))
    return consume<Unversioned>(nb::borrow<nb::capsule>(object));
  throw nb::buffer_error("__dlpack__ gave no DLPack capsule, or one that has been used");
}

template <class Managed>
nb::object produce(const ForeignArray& array, Managed managed) {
  struct Export {
    Managed managed;
    ForeignArray array;
  };
  auto held = std::make_unique<Export>(Export{managed, array});
  Layout& layout = held->array.layout;
  held->managed.tensor = {.data = array.data,
                          .device = {static_cast<std::int32_t>(array.space.kind), array.space.index},
                          .ndim = layout.rank(),
                          .dtype = dtype_of(layout.type),
                          .shape = layout.shape.begin(),
                          .strides = layout.strides.begin()};
  held->managed.context = held.get();
  // It touches no Python object, so any thread may call it, even after the interpreter has gone.
  held->managed.deleter = [](Managed* done) { delete static_cast<Export*>(done->context); };
  PyObject* const capsule = PyCapsule_New(&held->managed, Managed::name, [](PyObject* dying) {
    if (!PyCapsule_IsValid(dying, Managed::name)) return;  // a consumer has renamed it, and owns it
    auto* const unused = static_cast<Managed*>(PyCapsule_GetPointer(dying, Managed::name));
    const nb::error_scope pending;
    unused->deleter(unused);
  });
  if (!capsule) throw nb::python_error();
  std::ignore = held.release();
  return nb::steal(capsule);
}

nb::object to_capsule(const ForeignArray& array, bool versioned, bool copied) {
  if (!versioned) return produce(array, Unversioned{});
  return produce(array, Versioned{.flags = (array.read_only ? Versioned::read_only : 0) |
                                           (copied ? Versioned::copied : 0)});
}

}  // namespace

ForeignArray lend(Array values) {
  const auto owner = std::make_shared<Array>(std::move(values));
  const HostView view = owner->view();
  return {.data = view.data, .layout = view.layout, .owner = owner};
}

ConstHostView host_view(const ForeignArray& array) {
  if (array.space != MemorySpace{}) throw InvalidInput("the array is not in the host's memory");
  return {static_cast<const std::byte*>(array.data), array.layout};
}

void bind_dlpack(nb::module_& module) {
  nb::class_<ForeignArray>(module, "Array")
      .def_static("from_capsule", from_capsule, "capsule"_a)
      .def("to_capsule", to_capsule, "versioned"_a, "copied"_a)
      .def_prop_ro("type", [](const ForeignArray& array) { return to_string(array.layout.type); })
      .def_prop_ro("shape", [](const ForeignArray& array) { return to_list(array.layout.shape); })
      .def_prop_ro("strides", [](const ForeignArray& array) { return to_list(array.layout.strides); })
      .def_prop_ro("on_host", [](const ForeignArray& array) { return array.space == MemorySpace{}; });
}

}  // namespace backplane::python

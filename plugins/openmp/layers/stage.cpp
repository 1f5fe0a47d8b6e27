#include "layers/stage.hpp"

#include <algorithm>
#include <cstdint>

namespace backplane::openmp::layers {
namespace {

// For what conv's copies lack: bytes and bits that are no floating-point numbers, and broadcasts.
template <class From, class To>
void copy_plainly(const std::byte* from, std::byte* to, conv::Extent rows, conv::Extent columns) {
  const Index read_step = columns.from / Index{sizeof(From)};
  const Index write_step = columns.to / Index{sizeof(To)};
  for (Index row = 0; row < rows.count; ++row) {
    const auto* const source = reinterpret_cast<const From*>(from + row * rows.from);
    auto* const result = reinterpret_cast<To*>(to + row * rows.to);
    if (write_step == 1 && read_step == 0) {
      std::fill_n(result, columns.count, static_cast<To>(*source));
    } else if (write_step == 1 && read_step == 1) {
      std::copy_n(source, columns.count, result);
    } else {
      for (Index i = 0; i < columns.count; ++i)
        result[i * write_step] = static_cast<To>(source[i * read_step]);
    }
  }
}

conv::CopyMatrix find_move(std::string_view instruction_set, bp_type type, bool broadcast) {
  switch (plugin::element_size(type)) {
    case 1: return &copy_plainly<std::uint8_t, std::uint8_t>;
    case 2: return &copy_plainly<std::uint16_t, std::uint16_t>;
    case 4: return broadcast ? &copy_plainly<float, float> : conv::kernels_for(instruction_set, BP_F32).widen;
    default:
      return broadcast ? &copy_plainly<double, double> : conv::kernels_for(instruction_set, BP_F64).widen;
  }
}

}  // namespace

conv::CopyMatrix find_copy(std::string_view instruction_set, bp_type from, bp_type to, Index source_stride) {
  if (from == to) return find_move(instruction_set, from, source_stride == 0);
  if (to == BP_F32 && computes_in_f32(from)) return conv::kernels_for(instruction_set, from).widen;
  if (from == BP_F32 && computes_in_f32(to)) return conv::kernels_for(instruction_set, to).narrow;
  if (to == BP_F32 && from == BP_U8) return &copy_plainly<std::uint8_t, float>;
  if (to == BP_F32 && from == BP_BOOL) return &copy_plainly<bool, float>;
  if (from == BP_F32 && to == BP_BOOL) return &copy_plainly<float, bool>;
  return nullptr;
}

}  // namespace backplane::openmp::layers

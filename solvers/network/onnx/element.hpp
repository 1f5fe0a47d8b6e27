// ONNX's element types, and the types that hold them.
#pragma once

#include <backplane/array.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace backplane::network {

struct Element {
  std::int32_t code = 1;  ///< ONNX's
  Type type = Type::f32;
  int bytes = 4;          ///< in a file
  bool is_signed = true;  ///< matters only if it is widened

  /// Whether `type` stands in for a narrower integer.
  [[nodiscard]] bool widened() const { return bytes < size_of(type); }
};

/// Empty if no Type holds all of its values.
std::optional<Element> find_element(std::int64_t code);
Element element_of(Type type);
/// As ONNX calls it.
std::string element_name(std::int64_t code);

/// From the bytes of a file, which must be as many as the shape needs.
Array unpack(std::string_view bytes, const Element& element, const Dims& shape);
std::string pack(const Array& values, const Element& element);

}  // namespace backplane::network

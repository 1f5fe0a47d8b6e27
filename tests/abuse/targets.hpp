// The parsers as functions of bytes, for libFuzzer and for the seeded tests alike.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/dice.hpp"

namespace backplane::tests {

struct FuzzTarget {
  const char* name;
  /// Reads the bytes and uses the result, with its files in the working folder. Throws std::logic_error for a
  /// result that is not valid.
  void (*use)(std::string_view bytes);
  std::vector<std::string> (*seeds)();
  /// One change, which may take a part of `other`.
  std::string (*mutate)(std::string bytes, std::string_view other, Dice& dice);

  /// False if the bytes are refused with InvalidInput or Unsupported. All else that is thrown is a finding.
  [[nodiscard]] bool accepts(std::string_view bytes) const;
};

std::span<const FuzzTarget> fuzz_targets();

/// Writes a new file of that name. Writing over an old one would wait for the disk.
std::filesystem::path fresh_file(const char* name, std::string_view bytes);

void use_onnx(std::string_view bytes);
/// Empty without Debian's libonnx-testdata or BACKPLANE_TEST_DATA.
std::vector<std::string> onnx_seeds();
std::string mutate_onnx(std::string bytes, std::string_view other, Dice& dice);

/// Small, or where some arithmetic overflows.
std::int64_t edge_integer(Dice& dice);
double edge_real(Dice& dice);
std::string mutate_bytes(std::string bytes, std::string_view other, Dice& dice);
/// Changes numbers and lines, which mostly keeps the syntax.
std::string mutate_text(std::string text, std::string_view other, Dice& dice);

/// A checkpoint with the right checksums, of a header, a zero byte and a field.
std::string sealed_checkpoint(std::string_view contents);

/// What small_machine.cpp makes host_memory_bytes() say.
inline constexpr long small_machine_bytes = 4L << 20;

}  // namespace backplane::tests

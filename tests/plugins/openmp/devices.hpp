#pragma once

#include <array>
#include <backplane/backplane.hpp>
#include <cstdint>
#include <string>

namespace backplane::tests {

#ifdef __aarch64__
inline const std::array<std::string, 1> instruction_sets{"NEON"};
#else
inline const std::array<std::string, 4> instruction_sets{"AVX-512", "AVX2", "SSE4", "portable"};
#endif

/// For the name of a test.
inline constexpr auto name_of_set = [](const auto& test) {
  std::string name = test.param;
  std::erase(name, '-');
  return name;
};

/// The least that the plugin accepts, which cuts even a small problem into tiles along every axis.
inline constexpr std::int64_t tiny_cache = 16 << 10;
inline constexpr std::int64_t roomy_cache = 1 << 20;

/// An empty `instruction_set` is the best one.
inline Device open_openmp(int threads, std::int64_t cache_bytes, const std::string& instruction_set = "") {
  Attributes options{{"cache_bytes", Integers{cache_bytes}}};
  if (!instruction_set.empty()) options["instruction_set"] = instruction_set;
  return open_device("openmp", {.threads = threads, .options = options});
}

}  // namespace backplane::tests

// Which of cuDNN's engines, with which knobs, and the name that pins it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "conv/graph.hpp"

namespace backplane::cuda::conv {

constexpr const char* cudnn_family = "cudnn";

/// All that is needed to build an engine again. The numbers are cuDNN's, and may change with its version.
struct EngineChoice {
  /// Empty unless name() could have written `name`.
  static std::optional<EngineChoice> parse(std::string_view name);

  /// "cudnn:47c2g3" is engine 47 with knob 2 at 2 and knob 6 at 3: knob types count from a to z and on
  /// from A. Fused graphs number their engines apart, as "cudnn:fused10c5".
  [[nodiscard]] std::string name() const;

  static constexpr std::string_view knob_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

  Epilogue epilogue = Epilogue::left_out;
  std::int64_t index = 0;
  std::map<std::size_t, std::int64_t> knobs;  ///< by type, for which there must be a letter
};

}  // namespace backplane::cuda::conv

#include "conv/engine_choice.hpp"

#include <charconv>

namespace backplane::cuda::conv {
namespace {

std::string prefix_of(Epilogue epilogue) {
  return std::string(cudnn_family) + (epilogue == Epilogue::fused ? ":fused" : ":");
}

bool take_number(std::string_view& text, std::int64_t& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  text = {end, text.end()};
  return error == std::errc();
}

}  // namespace

std::optional<EngineChoice> EngineChoice::parse(std::string_view name) {
  EngineChoice choice{name.starts_with(prefix_of(Epilogue::fused)) ? Epilogue::fused : Epilogue::left_out};
  if (!name.starts_with(prefix_of(choice.epilogue))) return std::nullopt;
  std::string_view rest = name.substr(prefix_of(choice.epilogue).size());
  if (!take_number(rest, choice.index) || choice.index < 0) return std::nullopt;
  while (!rest.empty()) {
    const std::size_t type = knob_letters.find(rest.front());
    rest.remove_prefix(1);
    if (type == std::string_view::npos || !take_number(rest, choice.knobs[type])) return std::nullopt;
  }
  return choice.name() == name ? std::optional(choice) : std::nullopt;
}

std::string EngineChoice::name() const {
  std::string text = prefix_of(epilogue) + std::to_string(index);
  for (const auto& [type, value] : knobs) text += knob_letters.at(type) + std::to_string(value);
  return text;
}

}  // namespace backplane::cuda::conv

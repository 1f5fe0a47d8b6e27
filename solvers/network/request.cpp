#include "network/request.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <backplane/formats/npy.hpp>
#include <backplane/text.hpp>

namespace backplane::network {
namespace {

InputFile read_input(const std::filesystem::path& path) {
  return {path,
          normalize_word(path.extension().string()) == ".pb" ? read_tensor(path) : formats::read_npy(path)};
}

std::string input_names(const Model& model) {
  std::vector<std::string> names;
  for (const ModelInput& input : model.inputs()) names.push_back(input.name);
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

std::map<std::string, InputFile> read_inputs(const Model& model, const std::vector<std::string>& given) {
  std::map<std::string, InputFile> files;
  std::vector<std::string> unnamed;
  for (const std::string& text : given) {
    // Both a name and a path may hold an equals sign.
    const auto named = std::ranges::find_if(
        model.inputs(), [&](const ModelInput& input) { return text.starts_with(input.name + '='); });
    if (named != model.inputs().end()) {
      if (!files.emplace(named->name, read_input(text.substr(named->name.size() + 1))).second)
        throw InvalidInput(fmt::format("the input '{}' is given twice", named->name));
    } else if (std::error_code ignored;
               text.find('=') != std::string::npos && !std::filesystem::exists(text, ignored)) {
      throw InvalidInput(fmt::format("{} has no input '{}'; it has {}", model.name(),
                                     text.substr(0, text.find('=')), input_names(model)));
    } else {
      unnamed.push_back(text);
    }
  }
  for (const std::string& path : unnamed) {
    const auto next = std::ranges::find_if(
        model.inputs(), [&](const ModelInput& input) { return !files.contains(input.name); });
    if (next == model.inputs().end())
      throw InvalidInput(fmt::format("{} is one input too many for {}, which has {}", path, model.name(),
                                     input_names(model)));
    files.emplace(next->name, read_input(path));
  }
  return files;
}

Array random_input(Type type, const Dims& shape, std::uint64_t seed) {
  if (is_floating_point(type)) return Array::random(type, shape, seed);
  return Array::random(Type::f64, shape, seed, 0, 2).as(Type::i64).as(type);
}

}  // namespace backplane::network

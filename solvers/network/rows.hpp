// What inference and training share: how a row is named, run and described.
#pragma once

#include <backplane/runner.hpp>
#include <filesystem>
#include <string>
#include <vector>

namespace backplane::network {

/// Opens the backends of `fallback`, but for `device`'s own, with its threads.
RunnerOptions runner_options(Mode mode, const std::vector<std::string>& fallback,
                             const std::string& algorithm, const Device& device);

/// The file's name, or its folder's where it is only called "model".
std::string title_of(const std::filesystem::path& model);

/// What tells the row of such a job from others.
Properties variant_of(Mode mode, const std::vector<std::string>& fallback, const std::string& algorithm);

/// The runner's own, and "fallback LAYER" for each layer that runs elsewhere.
Properties properties_of(const Runner& runner);

}  // namespace backplane::network

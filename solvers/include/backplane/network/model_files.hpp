#pragma once

#include <filesystem>
#include <vector>

namespace backplane::network {

/// An ONNX file and the files of its external weights, for a caller that must not overwrite them. Throws
/// InvalidInput if it cannot be read.
std::vector<std::filesystem::path> files_of_model(const std::filesystem::path& model);

}  // namespace backplane::network

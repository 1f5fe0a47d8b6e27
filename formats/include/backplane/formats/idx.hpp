// IDX, the format of MNIST's files.
#pragma once

#include <backplane/array.hpp>
#include <filesystem>

namespace backplane::formats {

/// An array of unsigned bytes, gzipped or not. Throws InvalidInput with the file and the cause.
Array read_idx(const std::filesystem::path& path);

}  // namespace backplane::formats

// Files of which every rank has a part. All of this is collective, and a field is a rank's window.
#pragma once

#include <backplane/heat/domain.hpp>
#include <filesystem>
#include <string_view>

namespace backplane::heat {

inline std::int64_t grid_bytes(const Domain& domain) {
  return element_count(domain.shape()) * size_of(domain.type());
}

enum class Fastest { z, x };

/// Writes the grid from `start` on, where the file ends. If that fails, rank 0 cuts the file back there.
void append_grid(const Domain& domain, const std::filesystem::path& path, std::int64_t start,
                 const Array& field);

struct GridFile {
  std::string_view head;
  Fastest fastest = Fastest::z;
  std::string_view tail;
};

/// Atomically. A process that is alone can write only z fastest.
void write_grid(const Domain& domain, const std::filesystem::path& path, const Array& field,
                const GridFile& format);

/// Throws InvalidInput now unless the ranks could write `path` together.
void require_shared(const Team& team, const std::filesystem::path& path);

/// The CRC-32 of a whole grid in [x, y, z] order. `cells` gives any box of the window.
std::uint32_t checksum_of_grid(const Domain& domain, const std::function<Array(const Box&)>& cells);

/// The CRC-32 of that many bytes of a file, of which each rank reads a part.
std::uint32_t checksum_of_file(const Team& team, const std::filesystem::path& path, std::int64_t start,
                               std::int64_t bytes);

}  // namespace backplane::heat

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <backplane/error.hpp>
#include <backplane/formats/idx.hpp>
#include <backplane/machine.hpp>
#include <backplane/text.hpp>
#include <cstring>
#include <memory>

namespace backplane::formats {
namespace {

constexpr std::uint8_t unsigned_bytes = 0x08;

// zlib passes a file that is not gzipped through as it is.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path)
      : name_(path.string()), file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) throw InvalidInput(fmt::format("cannot read {}: {}", name_, std::strerror(errno)));
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw InvalidInput(fmt::format("{}: {}", name_, cause));
  }

  // Less than all only at the end of the file.
  std::size_t read(std::span<std::uint8_t> bytes) {
    const int count = gzread(file_.get(), bytes.data(), static_cast<unsigned>(bytes.size()));
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) refuse(std::strerror(errno));
    if (status != Z_OK)
      refuse(status == Z_BUF_ERROR ? "its gzip stream is cut short" : "its gzip stream is damaged");
    return static_cast<std::size_t>(count);
  }

  std::array<std::uint8_t, 4> read_word() {
    std::array<std::uint8_t, 4> word{};
    if (read(word) < word.size()) refuse("it ends within its header");
    return word;
  }

 private:
  std::string name_;
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
};

Dims read_shape(Reader& file) {
  const auto [first, second, type, rank] = file.read_word();
  if (first != 0 || second != 0) file.refuse("it is not an IDX file, which begins with two zero bytes");
  if (type != unsigned_bytes)
    file.refuse(fmt::format("its elements are of type {:#04x}, and not unsigned bytes", type));
  if (rank > max_rank) file.refuse(fmt::format("it has {} axes, and the limit is {}", rank, max_rank));
  Dims shape;
  double bytes = 1;
  for (std::uint8_t axis = 0; axis < rank; ++axis) {
    std::int64_t extent = 0;
    for (const std::uint8_t byte : file.read_word()) extent = 256 * extent + byte;
    shape.push_back(extent);
    bytes *= static_cast<double>(std::max<std::int64_t>(extent, 1));
  }
  if (const auto available = static_cast<double>(host_memory_bytes()); bytes > available) {
    file.refuse(fmt::format("its shape {} needs {}, and this machine has {}", to_string(shape),
                            format_bytes(bytes), format_bytes(available)));
  }
  return shape;
}

}  // namespace

Array read_idx(const std::filesystem::path& path) {
  Reader file(path);
  const Dims shape = read_shape(file);
  const auto count = static_cast<std::size_t>(element_count(shape));

  // It grows with what is there, so that a header's word alone takes no memory.
  constexpr std::size_t chunk = 1U << 20U;
  std::vector<std::uint8_t> values;
  while (values.size() < count) {
    const std::size_t had = values.size();
    values.resize(std::min(count, had + chunk));
    if (const std::size_t has = had + file.read(std::span(values).subspan(had)); has < values.size())
      file.refuse(fmt::format("it is cut short: its shape {} needs {} bytes, and it has {}", to_string(shape),
                              count, has));
  }
  // This also makes zlib check the stream's sum.
  if (std::array<std::uint8_t, 1> more{}; file.read(more) > 0)
    file.refuse(fmt::format("it has more bytes than its shape {} needs", to_string(shape)));
  return {dense_view(values, shape), Type::u8};
}

}  // namespace backplane::formats

#include <gtest/gtest.h>
#include <zlib.h>

#include <backplane/error.hpp>
#include <backplane/formats/idx.hpp>

#include "support/digits.hpp"

namespace backplane::tests {
namespace {

using formats::read_idx;

std::string gzipped(const std::string& bytes) {
  gzFile file = gzopen("packed", "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  return read_file("packed");
}

TEST(Idx, IsTheSameGzippedOrNot) {
  const ScratchFolder scratch;
  const std::string bytes = idx_bytes({2, 300}, std::string(599, '\1') + '\xFF');
  for (const std::string& stored : {bytes, gzipped(bytes)}) {
    const Array array = read_idx(write_file("a", stored));
    EXPECT_EQ(array.shape(), (Dims{2, 300}));
    EXPECT_EQ(array.values<std::uint8_t>().back(), 255);
  }
}

TEST(Idx, IsRefusedWithTheFileAndTheCause) {
  const ScratchFolder scratch;
  const std::string bytes = idx_bytes({2, 3}, "abcdef");
  std::string damaged = gzipped(bytes);
  damaged[damaged.size() - 6] = static_cast<char>(damaged[damaged.size() - 6] + 1);
  EXPECT_REFUSED(InvalidInput, read_idx("absent"), "cannot read absent");
  EXPECT_REFUSED(InvalidInput, read_idx(write_file("a", "<html>")), "a: it is not an IDX file");
  EXPECT_REFUSED(InvalidInput, read_idx(write_file("a", replaced(bytes, "\x08", "\x0D"))), "of type 0x0d");
  EXPECT_REFUSED(InvalidInput, read_idx(write_file("a", idx_bytes({2, 3}, "abc"))),
                 "needs 6 bytes, and it has 3");
  EXPECT_REFUSED(InvalidInput, read_idx(write_file("a", bytes + "g")), "more bytes than its shape");
  EXPECT_REFUSED(InvalidInput, read_idx(write_file("a", idx_bytes({1 << 30, 1 << 30, 1 << 30}, ""))),
                 "this machine has");
  EXPECT_REFUSED(InvalidInput, read_idx(write_file("a", damaged)), "its gzip stream is damaged");
}

TEST(Idx, ThatIsCutAnywhereIsRefused) {
  const ScratchFolder scratch;
  const std::string bytes = idx_bytes({2, 3}, "abcdef");
  for (const std::string& stored : {bytes, gzipped(bytes)}) {
    for (std::size_t size = 0; size < stored.size(); ++size)
      EXPECT_THROW(read_idx(write_file("a", stored.substr(0, size))), InvalidInput) << size;
  }
}

}  // namespace
}  // namespace backplane::tests

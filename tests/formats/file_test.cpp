#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <backplane/error.hpp>
#include <backplane/formats/file.hpp>
#include <csignal>
#include <thread>

#include "support/surroundings.hpp"

namespace backplane::tests {
namespace {

namespace fs = std::filesystem;

class Files : public testing::Test {
 protected:
  ScratchFolder scratch;
};

TEST_F(Files, KeepTheOldContentUntilTheNewIsWhole) {
  write_file("a", "old");
  {
    formats::AtomicFile file("a");
    file->write("half of the n");
    EXPECT_EQ(read_file("a"), "old");
  }
  EXPECT_EQ(scratch.listing(), "a");
  formats::write_text("a", "new");
  EXPECT_EQ(read_file("a"), "new");
  EXPECT_EQ(scratch.listing(), "a");
}

TEST_F(Files, LeaveNothingBehindWhenTheirWriterIsKilled) {
  const int nameless = open(".", O_TMPFILE | O_WRONLY, 0600);
  if (nameless < 0) GTEST_SKIP() << "this file system has no nameless files";
  close(nameless);
  write_file("a", "old");
  EXPECT_EXIT(
      {
        formats::AtomicFile file("a");
        file->write("half of the n");
        raise(SIGKILL);
      },
      testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(scratch.listing(), "a");
  EXPECT_EQ(read_file("a"), "old");
}

TEST_F(Files, WrittenByManyAtOnceAreAlwaysOneWritersWhole) {
  {
    std::vector<std::jthread> writers;
    for (const char letter : {'a', 'b', 'c', 'd'}) {
      writers.emplace_back([letter] {
        for (int i = 0; i < 25; ++i) {
          EXPECT_NO_THROW(formats::write_text("a", std::string(100, letter)));
          const std::string text = read_file("a");
          EXPECT_EQ(text, std::string(100, text[0]));
        }
      });
    }
  }
  EXPECT_EQ(scratch.listing(), "a");
}

TEST_F(Files, AreReplacedThroughALinkAndKeepTheirPermissions) {
  fs::permissions(write_file("real", "old"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("real", "link");
  formats::write_text("link", "new");
  EXPECT_TRUE(fs::is_symlink("link"));
  EXPECT_EQ(read_file("real"), "new");
  EXPECT_EQ(fs::status("real").permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_TRUE(formats::same_file("link", "./real"));
}

TEST_F(Files, ThatCouldNotBeWrittenAreRefusedInAdvance) {
  EXPECT_REFUSED(InvalidInput, formats::require_writable("no/folder"),
                 "cannot write no/folder: No such file");
  EXPECT_REFUSED(InvalidInput, formats::require_writable("."), "Is a directory");
  EXPECT_REFUSED(InvalidInput, formats::require_writable(std::string(300, 'x')), "too long");
  formats::require_writable("fine");
  EXPECT_EQ(scratch.listing(), "");
}

TEST_F(Files, OfTextLoseTheirByteOrderMarkAndHaveALimit) {
  EXPECT_EQ(formats::read_text(write_file("a", "\xEF\xBB\xBFtext")), "text");
  EXPECT_REFUSED(InvalidInput, formats::read_text(write_file("a", "\xFF\xFEt")), "a is in UTF-16");
  fs::resize_file(write_file("a", ""), formats::largest_text_bytes + 1);
  EXPECT_REFUSED(InvalidInput, formats::read_text("a"), "the limit of 16.0 MiB");
}

}  // namespace
}  // namespace backplane::tests

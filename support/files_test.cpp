#include "support/files.hpp"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>

#include "support/input_error.hpp"
#include "support/testing/scratch.hpp"

namespace thinmm::support {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;
using namespace std::string_view_literals;

TEST(ReadTextFile, GivesTheSameTextHoweverItWasSaved) {
  const test::Scratch scratch;
  for (const std::string_view saved : {"a\n\xC3\xA9\n"sv, "a\r\n\xC3\xA9\r\n"sv, "\xEF\xBB\xBF\x61\r\xC3\xA9\r"sv,
                                       "\xFF\xFE\x61\0\r\0\n\0\xE9\0\n\0"sv, "\xFE\xFF\0a\0\n\0\xE9\0\n"sv}) {
    EXPECT_EQ(read_text_file(scratch.write("file", saved)), "a\n\xC3\xA9\n");
  }
}

TEST(ReadTextFile, NamesTheFileAndTheCause) {
  const test::Scratch scratch;
  const auto refuses = [](const std::string& path, const std::string& cause) {
    EXPECT_THAT([&] { read_text_file(path, 8); }, ThrowsMessage<InputError>(HasSubstr(path + ": " + cause)));
  };
  refuses(scratch.path("absent"), "cannot read it: No such file");
  refuses(scratch.folder(), "cannot read it: Is a directory");
  refuses(scratch.write("long", "123456789"), "larger than the limit of 8 bytes");
  refuses("/dev/zero", "larger than the limit of 8 bytes");
  refuses(scratch.write("binary", "a\0b"sv), "is not a text file");
  refuses(scratch.write("cut", "\xFF\xFE\x61"), "starts as UTF-16 but is not");
}

TEST(WriteFileWhole, MakesFoldersAndKeepsLinksAndPermissions) {
  const test::Scratch scratch;
  write_file_whole(scratch.path("a/b/file"), "old");
  fs::permissions(scratch.path("a/b/file"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("a/b/file", scratch.path("link"));
  write_file_whole(scratch.path("link"), "new");
  EXPECT_EQ(scratch.read("a/b/file"), "new");
  EXPECT_TRUE(fs::is_symlink(scratch.path("link")));
  EXPECT_EQ(fs::status(scratch.path("link")).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(WriteFileWhole, KeepsTheOldFileWhenAWriteFailsHalfway) {
  const test::Scratch scratch;
  const std::string path = scratch.write("results", "old");
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit small{.rlim_cur = 100, .rlim_max = before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  EXPECT_THROW(write_file_whole(path, std::string(200, 'x')), InputError);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
  ASSERT_NE(std::signal(SIGXFSZ, handler), SIG_ERR);

  EXPECT_EQ(scratch.read("results"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.folder()), {}), 1);
}

TEST(RequireWritable, RefusesWhatCouldNotBeWrittenAndMakesNothing) {
  const test::Scratch scratch;
  require_writable(scratch.path("new/file"));
  EXPECT_TRUE(fs::is_empty(scratch.folder()));
  EXPECT_THROW(require_writable(scratch.folder()), InputError);
  EXPECT_THROW(require_writable(scratch.write("file", "") + "/below"), InputError);
}

TEST(InQuotes, KeepsTerminalCodesAndLongTextOutOfMessages) {
  EXPECT_EQ(in_quotes("a\x1B[2J\n"), R"('a\x1b[2J\x0a')");
  EXPECT_EQ(in_quotes(std::string(79, 'a') + "\xC3\xA9"), "'" + std::string(79, 'a') + "...'");
}

}  // namespace
}  // namespace thinmm::support

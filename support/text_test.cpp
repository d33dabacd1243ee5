#include "support/text.hpp"

#include <gtest/gtest.h>

namespace thinmm::support {
namespace {

TEST(Text, OnlyWellFormedCharactersArePrinted) {
  EXPECT_EQ(printable("é 中\t😀\n"), "é 中\t😀\n");
  EXPECT_EQ(printable("\xC0\xAF"), "\uFFFD");  // overlong
  EXPECT_EQ(printable("\xC2\x9B"), "\uFFFD");  // a terminal's control sequence introducer
  EXPECT_EQ(printable("a\xE4\xB8"), "a\uFFFD");
  EXPECT_EQ(printable("\x1b[2J\r"), "\uFFFD[2J\uFFFD");
}

TEST(Text, ANameStaysOnItsLine) { EXPECT_EQ(one_line("a\ngate passed\t"), "a gate passed "); }

TEST(Text, CharactersAreCountedAndNotBytes) { EXPECT_EQ(count_characters("é 中"), 3U); }

}  // namespace
}  // namespace thinmm::support

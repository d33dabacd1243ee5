#include "api/environment.hpp"

#include <gmock/gmock.h>

#include "plan/error.hpp"

namespace thinmm::api {
namespace {

TEST(TableFile, AMissingOrEndlessOneIsRefused) {
  using testing::HasSubstr;
  using testing::ThrowsMessage;
  EXPECT_THAT([] { read_table_file("/nonexistent.table"); }, ThrowsMessage<Error>(HasSubstr("No such file")));
  EXPECT_THAT([] { read_table_file("/dev/zero"); }, ThrowsMessage<Error>(HasSubstr("at most")));
}

}  // namespace
}  // namespace thinmm::api

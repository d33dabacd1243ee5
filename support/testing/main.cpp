// main() of every GoogleTest executable. GoogleTest's own passes when nothing ran.
#include <gmock/gmock.h>

#include <cstdlib>
#include <iostream>
#include <string_view>

namespace {

constexpr int kSkipped = 77;

bool gpu_required() {
  const char* value = std::getenv("THINMM_REQUIRE_GPU");
  return value != nullptr && std::string_view(value) == "1";
}

// Fails the test itself, because CTest takes a discovered test for skipped once GoogleTest has printed that word.
class RefuseSkips final : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    if (test.result()->Skipped()) ADD_FAILURE() << "THINMM_REQUIRE_GPU=1 allows no skip.";
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  if (gpu_required()) testing::UnitTest::GetInstance()->listeners().Append(new RefuseSkips);
  if (RUN_ALL_TESTS() != 0) return EXIT_FAILURE;
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  const bool only_listed = tests.start_timestamp() == 0;
  if (only_listed) return EXIT_SUCCESS;

  if (tests.test_to_run_count() == 0) {
    std::cout << "No test ran.\n";
    return EXIT_FAILURE;
  }
  return tests.successful_test_count() == 0 ? kSkipped : EXIT_SUCCESS;
}

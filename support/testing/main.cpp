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

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  if (RUN_ALL_TESTS() != 0) return EXIT_FAILURE;
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  const bool only_listed = tests.start_timestamp() == 0;
  if (only_listed) return EXIT_SUCCESS;

  if (tests.test_to_run_count() == 0) {
    std::cout << "No test ran.\n";
    return EXIT_FAILURE;
  }
  if (tests.skipped_test_count() > 0 && gpu_required()) {
    std::cout << tests.skipped_test_count() << " tests were skipped, and THINMM_REQUIRE_GPU=1 allows none.\n";
    return EXIT_FAILURE;
  }
  return tests.successful_test_count() == 0 ? kSkipped : EXIT_SUCCESS;
}

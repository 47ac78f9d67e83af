// Makes each C test a GoogleTest case. Besides GoogleTest's flags it takes:
//   --jobs=N     run in N processes, going on after a crash, and report only what failed
//   --timeout=S  with --jobs, the seconds that one case may take
//   --large      run the large cases in place of the others
#include <gtest/gtest.h>

#include <cstdio>
#include <cstring>

extern "C" {
#include "tests/support/case.h"
}

namespace {

class Case : public testing::Test {
public:
  explicit Case(const test_case *test) : test_(test) {}

  void TestBody() override {
    if (!test_claim(test_)) return;
    test_result result;
    test_run_case(test_, &result);
    test_publish(test_, &result);
    if (result.verdict == TEST_SKIPPED) GTEST_SKIP() << result.message;
    if (result.verdict == TEST_FAILED) ADD_FAILURE_AT(result.file, result.line) << result.message;
  }

private:
  const test_case *test_;
};

void register_cases(bool large) {
  for (const test_case *test = test_first_case(); test; test = test->next)
    if (test->is_large == large)
      testing::RegisterTest(test->suite, test->name, nullptr, nullptr, test->file, test->line,
                            [test]() -> Case * { return new Case(test); });
}

int run_cases() {
  int status = RUN_ALL_TESTS();
  test_before_exit();
  return status;
}

void run_cases_silently() {
  testing::TestEventListeners &listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  run_cases();
}

} // namespace

int main(int argc, char **argv) {
  bool large = false;
  for (int i = 1; i < argc; i++) large |= !std::strcmp(argv[i], "--large");
  register_cases(large);
  testing::InitGoogleTest(&argc, argv);

  int jobs = 0, timeout = large ? 1800 : 120;
  for (int i = 1; i < argc; i++) {
    if (!std::strcmp(argv[i], "--help")) return 0;
    if (std::sscanf(argv[i], "--jobs=%d", &jobs) != 1 && std::sscanf(argv[i], "--timeout=%d", &timeout) != 1 &&
        std::strcmp(argv[i], "--large") != 0) {
      std::fprintf(stderr, "unknown option %s; there are --jobs=N, --timeout=S, --large and GoogleTest's\n", argv[i]);
      return 2;
    }
  }
  if (testing::GTEST_FLAG(list_tests)) return run_cases();
  if (jobs > 0) return test_run_in_parallel(jobs, timeout, run_cases_silently);

  int status = run_cases();
  const testing::UnitTest *tests = testing::UnitTest::GetInstance();
  std::printf("%d passed, %d failed, %d skipped\n", tests->successful_test_count(), tests->failed_test_count(),
              tests->skipped_test_count());
  return status;
}

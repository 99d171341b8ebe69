#include <gmock/gmock.h>

#include <cstdlib>

int main(int argc, char** argv) {
  // Property tests are the same on every run, unless RC_PARAMS asks for another seed or more cases.
  setenv("RC_PARAMS", "seed=1", 0);  // NOLINT(concurrency-mt-unsafe): no thread has started.
  ::testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}

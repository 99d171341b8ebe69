#include "row.h"

int main(int argc, char** argv) {
  bench::add_shared_rows();
  bench::add_linalg_rows();
  bench::add_own_rows();
  bench::add_fft_rows();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) {
    return 2;
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}

// Compiled once for Strata and once for libtorch. Each row's name gives the shape of its input.
#include <cstdint>

#include "library.h"
#include "row.h"

namespace bench {
namespace {

auto real_transform(int64_t rows, int64_t length) {
  return [=] { return [x = lib::randn({rows, length})] { return lib::fft_rfft(x); }; };
}

}  // namespace

void add_fft_rows() {
  fourier.row("rfft_256x400", real_transform(256, 400));
  fourier.row("rfft_256x401", real_transform(256, 401));
  fourier.row("rfft_256x1023", real_transform(256, 1023));
  fourier.row("rfft_256x1024", real_transform(256, 1024));
  fourier.row("rfft_256x4098", real_transform(256, 4098));
  fourier.row("rfft_256x4099", real_transform(256, 4099));
  fourier.row("rfft_1x1048576", real_transform(1, 1 << 20));
  fourier.row("rfft2_1024x1024",
              [] { return [x = lib::randn({1024, 1024})] { return lib::fft_rfft2(x); }; });
}

}  // namespace bench

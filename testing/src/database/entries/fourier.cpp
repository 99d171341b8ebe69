// The Fourier transforms. Their lengths are even and odd, and 71 is a prime that needs a
// convolution.
#include "../makers.h"

namespace strata::entries {
namespace {

Samples complex_to_complex(Sampler& make) {
  return {{values(make, {2, 6}), Dims{1}, 0, true},
          {values(make, {3, 2, 4}), Dims{0, 2}, 1, false},
          {values(make, {71}), Dims{0}, 2, true},
          {values(make, {}), Dims{}, 0, true}};
}

Samples real_to_complex(Sampler& make) {
  return {{values(make, {2, 6}), Dims{1}, 0, true},
          {values(make, {5, 2, 3}), Dims{2, 0}, 1, true},
          {values(make, {4, 3}), Dims{1, 0}, 2, false},
          {values(make, {71}), Dims{0}, 2, true}};
}

Samples complex_to_real(Sampler& make) {
  return {{values(make, {2, 4}), Dims{1}, 0, 6},
          {values(make, {3, 2, 3}), Dims{2, 0}, 1, 5},
          {values(make, {2, 4}), Dims{0, 1}, 2, 4},
          {values(make, {36}), Dims{0}, 2, 71}};
}

}  // namespace

Entries fourier() {
  const DTypes wide_dtypes = {DType::float32, DType::float64};
  return {{"aten::_fft_c2c", complex_to_complex, complex_dtypes},
          {"aten::_fft_r2c", real_to_complex, wide_dtypes},
          {"aten::_fft_c2r", complex_to_real, complex_dtypes},
          {"strata::checked_envelope", unary(positive), wide_dtypes | complex_dtypes}};
}

}  // namespace strata::entries

// Copies whose elements have moved, or have been padded.
#include <strata/kernels/copy.h>

#include "../makers.h"

namespace strata::entries {
namespace {

Samples flips(Sampler& make) {
  return {{values(make, {2, 3, 4}), Dims{0, 2}},
          {values(make, {3, 2}), Dims{-1}},
          {values(make, {3}), Dims{}},
          {values(make, {}), Dims{0}}};
}

Samples constant_pads(Sampler& make) {
  return {{values(make, {2, 3}), Dims{1, 2}, 1},
          {values(make, {4, 3}), Dims{-1, 2, 0, -2}},
          {clone(values(make, {1, 2, 2, 3}), MemoryFormat::channels_last), Dims{1, 0, 0, 1}},
          {values(make, {}), Dims{}}};
}

}  // namespace

Entries rearranging() {
  return {{"aten::flip", flips, real_and_complex_dtypes},
          {"aten::constant_pad_nd", constant_pads, real_and_complex_dtypes}};
}

}  // namespace strata::entries

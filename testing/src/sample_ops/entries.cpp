#include "entries.h"

#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/testing/sample_ops.h>

namespace strata::sample {
namespace {

Samples take_samples(Sampler& make) {
  const Tensor x = make({3, 5});
  const auto [values, ind, ind_inv] = sample::sort(x, 1);
  const Tensor repeats = make.indices({2, 4}, 3);
  return {{x, ind, ind_inv, 1}, {make({2, 3}), repeats, repeats, -1}};
}

Samples nms_samples(Sampler& make) {
  const Tensor corners = make({64, 2}, 0, 28);
  const Tensor boxes = strata::cat({corners, corners + make({64, 2}, 0, 4)}, 1);
  return {{boxes, make({64}, 0, 1), make({}, 0, 1, DType::float64).item()}};
}

Samples split_samples(Sampler& make) {
  return {{make({2, 9}), Dims{1, 3, 6}, 1}, {make({3, 3}), Dims{1}, -1}};
}

}  // namespace

std::vector<OpEntry> entries() {
  define_ops();
  return {
      {"sample::cube", [](Sampler& make) { return Samples{{make({1}, 0.8, 2)}, {make({2, 3})}}; }},
      {"sample::mul",
       [](Sampler& make) {
         return Samples{{make({4}), make({3, 4})}, {make({2, 3}), make({}, 1, 2, DType::float32)}};
       }},
      {"sample::mul_scalar",
       [](Sampler& make) { return Samples{Sample{make({4})}.with("scalar", 3.14)}; }},
      {"sample::sort",
       [](Sampler& make) { return Samples{{make({3, 5}, -9, 9), 1}, {make({}), 0}}; }},
      {"sample::take", take_samples},
      {"sample::nonzero", [](Sampler& make) { return Samples{{make({10}) * make.mask({10})}}; }},
      {"sample::nms", nms_samples},
      {"sample::view_copy", [](Sampler& make) { return Samples{{make({2, 3, 4}), Dims{2, 12}}}; }},
      {"sample::cat",
       [](Sampler& make) {
         return Samples{{std::vector{make({2, 3, 4}), make({4, 3, 4}), make({5, 3, 4})}, 0}};
       }},
      {"sample::split_copy", split_samples},
      {"sample::split_copy_with_int", split_samples},
  };
}

}  // namespace strata::sample

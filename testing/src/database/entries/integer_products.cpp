// Products of 8-bit and 4-bit matrices.
#include "integer_products.h"

#include "../makers.h"

namespace strata::entries {
namespace {

Samples int_mm_samples(Sampler& make) {
  const auto sample = [&](int64_t m, int64_t k, int64_t n) {
    return Sample{make({m, k}, -128, 255), make({k, n}, -128, 127, DType::int8)};
  };
  return {sample(2, 3, 4), sample(9, 35, 5), sample(1, 4, 1)};
}

Samples int4_product_samples(Sampler& make) {
  const auto sample = [&](int64_t m, int64_t groups, int64_t n) {
    return Sample{make({m, 32 * groups}, -1, 1), make({n, 16 * groups}, 0, 255, DType::uint8), 32,
                  make({groups, n, 2}, 0.02, 0.1)};
  };
  return {sample(3, 2, 16), sample(1, 1, 80)};
}

}  // namespace

Entries integer_products() {
  return {
      {"aten::_int_mm", int_mm_samples, {DType::uint8, DType::int8}, {.widening = false}},
      {"aten::_weight_int4pack_mm_for_cpu",
       int4_product_samples,
       {DType::float16, DType::bfloat16, DType::float32}},
  };
}

}  // namespace strata::entries

#include "kernels/rotary.h"

#include "exhibit.h"

namespace strata {
namespace {

Tensor plain_rotary(const Tensor& x, const Tensor& cosines, const Tensor& sines) {
  const int64_t pairs = cosines.size(1);
  const Tensor a = narrow(x, 2, 0, pairs);
  const Tensor b = narrow(x, 2, pairs, pairs);
  const Tensor c = unsqueeze(cosines, 1);
  const Tensor s = unsqueeze(sines, 1);
  return cat({(a * c) - (b * s), (b * c) + (a * s)}, 2);
}

class Rotary : public Exhibit {
 protected:
  Rotary() {
    lib.define("rotary(Tensor x, Tensor cos, Tensor sin) -> Tensor")
        .shape([](const TensorSpec& x) {
          return gallery::has(Bug::shape_rule_keeps_strides) ? x.like(x.dtype) : same_as_input(x);
        })
        .kernel(Key::cpu, gallery::rotary_cpu);
  }

  [[nodiscard]] Subject rotary(const Reference& reference = {}) const {
    const Tensor angles = normal({5, 4});
    return {
        "gallery::rotary", {normal({5, 3, 8}), cos(angles), sin(angles)}, {.reference = reference}};
  }
};

TEST_F(Rotary, HasTheWrongSign) {
  expect_caught(Bug::rotates_backwards, rotary(plain_rotary), Check::values,
                "against the reference");
}

TEST_F(Rotary, InterleavesItsPairs) {
  expect_caught(Bug::interleaves_pairs, rotary(plain_rotary), Check::values,
                "against the reference");
}

TEST_F(Rotary, HasAWrongOffsetInTheSecondTile) {
  expect_caught(Bug::table_stays_at_first_tile, rotary(plain_rotary), Check::values,
                "against the reference");
}

TEST_F(Rotary, IgnoresTheStorageOffset) {
  expect_caught(Bug::ignores_storage_offset, rotary(), Check::layout,
                "against separate contiguous arguments");
}

#ifdef __SSE__
TEST_F(Rotary, TakesAnArgumentToBeAligned) {
  expect_caught(Bug::loads_aligned, rotary(), Check::layout, "misaligned vector access");
}
#endif

TEST_F(Rotary, ShapeRuleKeepsTheStrides) {
  expect_caught(Bug::shape_rule_keeps_strides, rotary(), Check::fake, "strides");
}

}  // namespace
}  // namespace strata

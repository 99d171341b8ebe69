#include "kernels/small.h"

#include "exhibit.h"

namespace strata {
namespace {

class TokenShift : public Exhibit {};

TEST_F(TokenShift, ReadsBeforeTheStartAndDropsTheValue) {
  lib.define("token_shift(Tensor x) -> Tensor")
      .shape(same_as_input)
      .kernel(Key::cpu, gallery::token_shift_cpu);
  expect_caught(Bug::reads_row_before_first, {"gallery::token_shift", {normal({3, 8})}},
                Check::memory, "reads before the start of argument 'x'");
}

class Scale : public Exhibit {
 protected:
  Scale() {
    lib.define("scale(Tensor x, float factor) -> Tensor")
        .shape(same_as_input)
        .kernel(Key::cpu, gallery::scale_cpu);
  }

  [[nodiscard]] Subject by_one() const { return {"gallery::scale", {normal({3, 8}), 1.0}}; }
};

TEST_F(Scale, ReturnsItsArgumentAsABlob) {
  expect_caught(Bug::returns_blob_of_argument, by_one(), Check::schema,
                "wraps the memory of argument 'x'");
}

TEST_F(Scale, ReturnsItsArgumentThroughDlpack) {
  expect_caught(Bug::returns_dlpack_of_argument, by_one(), Check::schema,
                "wraps the memory of argument 'x'");
}

class SquaredNorm : public Exhibit {
 protected:
  SquaredNorm() {
    lib.define("squared_norm(Tensor x) -> Tensor")
        .shape([](const TensorSpec& x) { return TensorSpec({}, x.dtype); })
        .kernel(Key::cpu, gallery::squared_norm_cpu);
  }

  Subject subject{"gallery::squared_norm", {normal({3, 8})}};
};

TEST_F(SquaredNorm, KeepsItsTotalBetweenCalls) {
  expect_caught(Bug::total_outlives_call, subject, Check::repeatability,
                "keeps something between calls");
}

TEST_F(SquaredNorm, AddsAtomicallyInAnyOrder) {
  expect_caught(Bug::adds_in_order_of_arrival, subject, Check::repeatability,
                "the tag `nondeterministic`");
  lib.extend(subject.op).tag(Tag::nondeterministic);
  EXPECT_THAT(opcheck(subject.op, subject.sample), Passes());
}

class FillMask : public Exhibit {};

TEST_F(FillMask, CountsElementsInAnInt) {
  lib.define("fill_mask(Tensor(a!) mask, int value) -> ()")
      .kernel(Key::cpu, gallery::fill_mask_cpu);
  const Subject subject{"gallery::fill_mask", {zeros({3, 8}, DType::uint8), 1}, {.huge = true}};
  expect_caught(Bug::count_in_int, subject, Check::index_width, "past 2^31 elements");
  EXPECT_THAT(opcheck(subject.op, subject.sample), Passes()) << "No small sample can show it.";
}

}  // namespace
}  // namespace strata

#include "kernels/rms_norm.h"

#include <strata/testing/test_device.h>

#include "exhibit.h"

namespace strata {
namespace {

Tensor plain_rms_norm(const Tensor& x, const Tensor& weight, double eps) {
  return (x * rsqrt(mean(x * x, -1, true) + eps) * weight).contiguous();
}

Tensor rms_norm_on_device(const Tensor& x, const Tensor& weight, double eps) {
  gallery::check_rms_norm(x, weight);
  const Tensor squares =
      gallery::has(Bug::device_sums_for_mean) ? sum(x * x, -1, true) : mean(x * x, -1, true);
  return (x * rsqrt(squares + eps) * weight).contiguous();
}

class RmsNorm : public Exhibit {
 protected:
  RmsNorm() {
    const auto backward =
        lib.define<std::tuple<Tensor, Tensor>(const Tensor&, const Tensor&, const Tensor&, double)>(
               "rms_norm_backward(Tensor grad, Tensor x, Tensor weight, float eps) -> "
               "(Tensor, Tensor)")
            .shape([](const TensorSpec&, const TensorSpec& x, const TensorSpec& weight, double) {
              return std::tuple(same_as_input(x), same_as_input(weight));
            })
            .kernel(Key::cpu, gallery::rms_norm_backward_cpu);
    lib.define("rms_norm(Tensor x, Tensor weight, float eps) -> Tensor")
        .shape(same_as_input)
        .kernel(Key::cpu, gallery::rms_norm_cpu)
        .kernel(test_device().key(), rms_norm_on_device)
        .vjp([backward](const Tensor& grad, const Tensor& x, const Tensor& weight, double eps) {
          return backward(grad, x, weight, eps);
        });
    lib.define("rms_norm_out(Tensor(a!) out, Tensor x, Tensor weight, float eps) -> ()")
        .kernel(Key::cpu, gallery::rms_norm_out_cpu);
    lib.define("composite_rms_norm(Tensor x, Tensor weight, float eps) -> Tensor")
        .composite(plain_rms_norm)
        .kernel(Key::cpu, gallery::rms_norm_cpu);
  }

  [[nodiscard]] Subject forward(DType dtype = DType::float32) const {
    return {"gallery::rms_norm", {normal({3, 16}, dtype), normal({16}, dtype), 1e-6}};
  }

  [[nodiscard]] Subject into_out() const {
    return {"gallery::rms_norm_out", {zeros({3, 16}), normal({3, 16}), normal({16}), 1e-6}};
  }

  [[nodiscard]] Subject backward() const {
    return {"gallery::rms_norm_backward", {normal({3, 16}), normal({3, 16}), normal({16}), 1e-6}};
  }
};

TEST_F(RmsNorm, ReadsPastTheEndAndDropsTheValue) {
  expect_caught(Bug::loads_next_row_early, forward(), Check::memory,
                "reads past the end of argument 'x'");
}

TEST_F(RmsNorm, DropsTheVectorTail) {
  expect_caught(Bug::drops_vector_tail, forward(), Check::memory, "was never written");
}

TEST_F(RmsNorm, DropsTheVectorTailOfAnOutArgument) {
  expect_caught(Bug::drops_vector_tail, into_out(), Check::memory, "in argument 'out'");
}

TEST_F(RmsNorm, StoresAWholeVectorPastItsResult) {
  expect_caught(Bug::stores_whole_vectors, forward(), Check::memory,
                "writes past the end of output 0");
}

TEST_F(RmsNorm, KeepsAPointerToAFreedConversion) {
  expect_caught(Bug::keeps_pointer_to_converted_weight, forward(DType::bfloat16), Check::memory,
                "has been freed");
}

TEST_F(RmsNorm, KeepsAPointerToAFreedContiguousCopy) {
  expect_caught(Bug::keeps_pointer_to_contiguous_copy, forward(), Check::layout, "has been freed");
}

TEST_F(RmsNorm, OverrunsAWorkspaceOfFixedSize) {
  expect_caught(Bug::fixed_size_workspace, forward(), Check::memory,
                "writes past the end of a tensor that was made during the call");
}

#ifdef __x86_64__  // Elsewhere the quotient is just zero.
TEST_F(RmsNorm, DividesByAWidthOfZero) {
  expect_caught(Bug::divides_by_width, forward(), Check::memory, "division by zero");
}
#endif

TEST_F(RmsNorm, ThreadsShareAScratchRow) {
  expect_caught(Bug::shares_scratch_row, forward(), Check::threads, "on four threads against one");
}

TEST_F(RmsNorm, EachThreadWritesFromRowZero) {
  expect_caught(Bug::offset_within_share, forward(), Check::threads,
                "where each thread's share begins");
}

TEST_F(RmsNorm, IgnoresStrides) {
  expect_caught(Bug::ignores_strides, forward(), Check::layout,
                "against separate contiguous arguments");
}

TEST_F(RmsNorm, IgnoresStridesWhileRefusingThoseOfOut) {
  expect_caught(Bug::ignores_strides, into_out(), Check::layout, "argument 'out' is wrong");
}

TEST_F(RmsNorm, KeepsARowOffsetInAnIntWhileRefusingStridesOfOut) {
  expect_caught(Bug::row_offset_in_int, into_out(), Check::index_width, "int64_t");
}

TEST_F(RmsNorm, KeepsARowOffsetInAnInt) {
  expect_caught(Bug::row_offset_in_int, forward(), Check::index_width, "int64_t");
}

TEST_F(RmsNorm, AddsEpsilonOutsideTheRoot) {
  Subject subject = forward();
  subject.options.reference = plain_rms_norm;
  expect_caught(Bug::epsilon_outside_root, subject, Check::values, "against the reference");
}

TEST_F(RmsNorm, SumsInBfloat16) {
  expect_caught(Bug::sums_in_element_type, forward(DType::bfloat16), Check::values,
                "against the call in float32");
}

TEST_F(RmsNorm, TruncatesToBfloat16) {
  expect_caught(Bug::truncates_to_bfloat16, forward(DType::bfloat16), Check::values,
                "not rounded to the nearest");
}

TEST_F(RmsNorm, SquaresOverflowFloat16) {
  expect_caught(Bug::squares_in_element_type, forward(DType::float16), Check::values,
                "against the call in float32");
}

TEST_F(RmsNorm, DiffersFromItsDecomposition) {
  expect_caught(Bug::divides_by_one_less, {"gallery::composite_rms_norm", forward().sample},
                Check::values, "in the place of the decomposition");
}

TEST_F(RmsNorm, DiffersOnADevice) {
  const Sample sample{normal({3, 16}).to(test_device()), normal({16}).to(test_device()), 1e-6};
  expect_caught(Bug::device_sums_for_mean, {"gallery::rms_norm", sample}, Check::values,
                "against the call on CPU");
}

TEST_F(RmsNorm, HasAWrongGradientForTheWeight) {
  const Sample sample{normal({3, 16}).requires_grad_(), normal({16}).requires_grad_(), 1e-6};
  expect_caught(Bug::weight_gradient_lacks_scale, {"gallery::rms_norm", sample}, Check::gradient,
                "weight");
}

TEST_F(RmsNorm, BackwardAddsToAnUnclearedResult) {
  expect_caught(Bug::adds_to_uncleared_gradient, backward(), Check::memory, "without clearing it");
}

TEST_F(RmsNorm, BackwardThreadsShareTheirSums) {
  expect_caught(Bug::shares_gradient_sums, backward(), Check::threads, "output 1 is wrong");
}

}  // namespace
}  // namespace strata

#include <cmath>

#include "exhibit.h"
#include "kernels/nms.h"
#include "kernels/rotary.h"

// Right kernels that validate nothing, as many do. No derived sample may break what they trust.
namespace strata {
namespace {

class Trusting : public Exhibit {};

TEST_F(Trusting, RotaryTablesStayHalfAsWideAsAHead) {
  const auto kernel = [](const Tensor& input, const Tensor& cosines, const Tensor& sines,
                         Tensor& out) {
    const std::array dense = {input.contiguous(), cosines.contiguous(), sines.contiguous()};
    const int64_t pairs = input.size(2) / 2;
    for (int64_t head = 0; head < input.size(0) * input.size(1); ++head) {
      const int64_t angles = head / input.size(1) * pairs;
      gallery::rotate_head(
          dense[0].data<const float>() + (2 * pairs * head), dense[1].data<const float>() + angles,
          dense[2].data<const float>() + angles, pairs, out.data<float>() + (2 * pairs * head));
    }
  };
  const Op op = lib.define("rotary(Tensor x, Tensor cos, Tensor sin) -> Tensor")
                    .shape(same_as_input)
                    .kernel(Key::cpu, kernel);
  EXPECT_THAT(opcheck(op, normal({5, 3, 8}), normal({5, 4}), normal({5, 4})), Passes());
  // Tables may have rows for more tokens than there are.
  EXPECT_THAT(opcheck(op, normal({5, 3, 8}), normal({12, 4}), normal({12, 4})), Passes());
}

TEST_F(Trusting, BoxesKeepFourNumbers) {
  const auto overlap_with_first = [](const Tensor& boxes, const Tensor& scores, Tensor& out) {
    const Tensor dense = boxes.contiguous();
    const auto* const box = dense.data<const float>();
    for (int64_t i = 0; i < boxes.size(0); ++i) {
      out.data<float>()[i] = scores.data<const float>()[i * scores.stride(0)] *
                             gallery::intersection_over_union(box, box + (4 * i));
    }
  };
  const Op op =
      lib.define("overlap(Tensor boxes, Tensor scores) -> Tensor")
          .shape([](const TensorSpec& boxes) { return TensorSpec({boxes.shape[0]}, boxes.dtype); })
          .kernel(Key::cpu, overlap_with_first);
  const Tensor corners = rand({8, 2}, {}, generator);
  EXPECT_THAT(opcheck(op, cat({corners, corners + 1}, 1), normal({8})), Passes());
}

TEST_F(Trusting, AShortLastSizeThatTheKernelAsksForStillVaries) {
  const auto sum_whole_vectors = [](const Tensor& x) {
    return sum(narrow(x, 1, 0, x.size(1) / 4 * 4), 1);
  };
  const Op op = lib.define("row_sum(Tensor x) -> Tensor").kernel(Key::cpu, sum_whole_vectors);
  EXPECT_THAT(
      opcheck(op, Sample{normal({3, 4})}, {.reference = [](const Tensor& x) { return sum(x, 1); }}),
      FailsAt(Check::values));
}

TEST_F(Trusting, RowsThatAreAppendedAtAPositionStillFit) {
  const auto append = [](const Tensor& cache, const Tensor& values, int64_t position) {
    const Tensor dense = values.contiguous();
    const auto* const from = dense.data<const float>();
    auto* const to = cache.data<float>();
    const int64_t width = values.size(1);
    const Dims strides = cache.strides();
    for (int64_t i = 0, count = dense.numel(); i < count; ++i) {
      to[((position + (i / width)) * strides[0]) + (i % width * strides[1])] = from[i];
    }
  };
  const Op op = lib.define("append(Tensor(a!) cache, Tensor values, int position) -> ()")
                    .kernel(Key::cpu, append);
  EXPECT_THAT(opcheck(op, normal({6, 8}), normal({2, 8}), 3), Passes());
}

TEST_F(Trusting, AGatedResultStaysHalfAsWideAsItsArgument) {
  const auto gate = [](const Tensor& out, const Tensor& input) {
    const Tensor dense = input.contiguous();
    const auto* const x = dense.data<const float>();
    auto* const y = out.data<float>();
    const int64_t width = input.size(1) / 2;
    const Dims strides = out.strides();
    for (int64_t i = 0, count = input.size(0) * width; i < count; ++i) {
      const float* const pair = x + (i / width * 2 * width) + (i % width);
      y[(i / width * strides[0]) + (i % width * strides[1])] =
          pair[width] / (1 + std::exp(-pair[0]));
    }
  };
  const Op op = lib.define("gate(Tensor(a!) out, Tensor x) -> ()").kernel(Key::cpu, gate);
  EXPECT_THAT(opcheck(op, zeros({3, 8}), normal({3, 16})), Passes());
}

}  // namespace
}  // namespace strata

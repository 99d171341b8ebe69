#include <strata/runtime.h>

#include <functional>

#include "allocated_bytes.h"
#include "support.h"

namespace strata {
namespace {

constexpr int64_t row_count = 128;
constexpr int64_t row_length = 64;
constexpr size_t matrix_bytes = row_count * row_length * sizeof(float);

/// Values whose sums round, so that another order of additions would show.
Tensor uneven(const Shape& shape) { return view(sin(arange(numel(shape)) * 1.7), shape); }

Tensor row_positions(int64_t i) { return tensor({i, i / 2, i}); }

/// A mode is shown the pure calls, each of which makes a gradient of the whole.
Tensor by_pure_calls(const std::function<Tensor()>& differentiate) {
  CallNames calls;
  const ModeScope scope(calls);
  return differentiate();
}

using RowStep = std::function<Tensor(const Tensor& m, int64_t i)>;

std::vector<RowStep> row_reads() {
  return {
      [](const Tensor& m, int64_t i) { return m[i]; },
      [](const Tensor& m, int64_t i) { return slice(m, 0, i / 2, (i / 2) + 4, 2); },
      [](const Tensor& m, int64_t i) { return select(narrow(m, 1, 1, 60), 1, i % 60); },
      [](const Tensor& m, int64_t i) { return select(t(m), 1, i); },
      [](const Tensor& m, int64_t i) { return permute(unsqueeze(m, 0), {1, 2, 0})[i]; },
      [](const Tensor& m, int64_t i) { return narrow(view(m, {-1}), 0, i * 7, 20); },
      [](const Tensor& m, int64_t i) { return index_select(m, 0, row_positions(i)); },
      [](const Tensor& m, int64_t i) { return index_select(t(m), -1, tensor(i)); },
      [](const Tensor& m, int64_t i) { return embedding(m, row_positions(i)); },
      [](const Tensor& m, int64_t i) { return index(m, {row_positions(i)}); },
      [](const Tensor& m, int64_t i) {
        return gather(m, 0, expand(unsqueeze(row_positions(i), 1), {3, 5}));
      },
  };
}

/// Each gives something that it has read.
std::vector<RowStep> row_writes() {
  return {
      [](const Tensor& m, int64_t i) { return m[i].copy_(m[i / 2] * 0.9) * 1; },
      [](const Tensor& m, int64_t i) { return select(t(m), 1, i).mul_(uneven({row_length})) * 1; },
      [](const Tensor& m, int64_t i) { return m[i][3].zero_() + m[i]; },
      [](const Tensor& m, int64_t i) { return narrow(view(m, {-1}), 0, i, 9).mul_(1.1) * 1; },
      [](const Tensor& m, int64_t i) {
        const Tensor slant = diagonal(m, -i / 2);
        m[0].mul_(0.99);
        return slant.mul_(1.01) * 1;
      },
      [](const Tensor& m, int64_t i) {
        return index_put_(m, {row_positions(i)}, m[0] * 0.9, i % 2 == 0)[i] * 1;
      },
      [](const Tensor& m, int64_t i) {
        return index_copy_(m, 0, tensor({i}), slice(m, 0, 0, 1) * 0.9)[i] * 1;
      },
  };
}

Tensor loop_over_rows(const Tensor& x, const RowStep& step) {
  const Tensor m = x * 1;
  Tensor total = zeros({});
  for (int64_t i = 0; i < row_count; ++i) {
    const Tensor part = step(m, i);
    total = total + sum(sin(part * uneven(part.sym_sizes())));
  }
  return total + sum(m);
}

void expect_linear_and_exact(const std::vector<RowStep>& steps) {
  for (const RowStep& step : steps) {
    SCOPED_TRACE(&step - steps.data());
    const Tensor x = uneven({row_count, row_length}).requires_grad_();
    const Tensor y = loop_over_rows(x, step);
    const auto first = [&] { return gradients(y, {x}, {}, {.retain_graph = true})[0]; };
    Tensor grad;
    EXPECT_LT(allocated_bytes([&] { grad = first(); }), 40 * matrix_bytes);
    EXPECT_TRUE(equal(grad, by_pure_calls(first)));

    const auto second = [&] {
      const Tensor slope = gradients(y, {x}, {}, {.create_graph = true})[0];
      return gradients(sum(slope * slope), {x}, {}, {.retain_graph = true})[0];
    };
    EXPECT_THAT(second(),
                IsClose(by_pure_calls(second), Tolerance{.relative = 1e-3, .absolute = 1e-3}));
  }
}

TEST(RowLoop, BackwardOfReadsMakesNoMatrixForEachRow) { expect_linear_and_exact(row_reads()); }

TEST(RowLoop, BackwardOfWritesMakesNoMatrixForEachRow) { expect_linear_and_exact(row_writes()); }

TEST(RowLoop, GradOfReadsMakesNoMatrixForEachRow) {
  const auto f = [](const Tensor& x) { return loop_over_rows(x, row_reads()[0]); };
  const Tensor x = uneven({row_count, row_length});
  Tensor slope;
  EXPECT_LT(allocated_bytes([&] { slope = grad(f)(x); }), 40 * matrix_bytes);
  EXPECT_TRUE(equal(slope, by_pure_calls([&] { return grad(f)(x); })));
}

TEST(RowLoop, AViewOnTheWayStillShowsItsGradient) {
  const Tensor x = ones({row_count, row_length}).requires_grad_();
  Tensor seen;
  const auto hooked_row = [&] {
    const Tensor columns = t(x);
    (void)columns.register_hook([&](const Tensor& grad) {
      seen = grad;
      return grad * 3;
    });
    return select(columns, 1, 0);
  };
  const Tensor hooked = hooked_row();
  const Tensor target = t(x);
  const Tensor asked = select(target, 1, 0);
  const Tensor y = sum(hooked + asked + x[0]);
  const std::vector<Tensor> grads = gradients(y, {x, target});
  EXPECT_THAT(grads[0][0], IsClose(full({row_length}, 5.0)));
  EXPECT_THAT(sum(grads[1]), IsClose(tensor(64.0)));
  EXPECT_THAT(sum(seen), IsClose(tensor(64.0)));
}

TEST(RowLoop, GradientsThatOthersHoldAreNotWritten) {
  const Tensor row = ones({row_length}).requires_grad_();
  const Tensor m = zeros({row_count, row_length});
  m[0].copy_(row);
  m[1].copy_(row);
  Tensor seen;
  (void)m.register_hook([&](const Tensor& grad) { return seen = grad; });
  m[2].copy_(row);
  const Tensor weights = ones({row_count, row_length});
  m.backward(weights);
  EXPECT_THAT(row.grad(), IsClose(full({row_length}, 3.0)));
  EXPECT_THAT(weights, IsClose(ones({row_count, row_length})));
  EXPECT_THAT(sum(seen), IsClose(tensor(127.0 * row_length)));
}

TEST(RowLoop, PositionsThatWereWrittenOrFreedAreRefused) {
  const Tensor x = ones({row_count, row_length}).requires_grad_();
  const Tensor positions = tensor({1, 2});
  const Tensor read = sum(index_select(x, 0, positions));
  const Tensor y = read + sum(x[0]);
  positions.add_(1);
  EXPECT_THAT([&] { y.backward(); }, Fails<AutogradError>("has since been written to"));

  const Tensor again = sum(index_select(x, 0, positions));
  const Tensor z = again + sum(x[0]);
  z.backward();
  EXPECT_THAT([&] { z.backward(); }, Fails<AutogradError>("freed by an earlier backward pass"));
}

}  // namespace
}  // namespace strata

#include <strata/runtime.h>

#include <vector>

#include "allocated_bytes.h"
#include "support.h"

namespace strata {
namespace {

constexpr int64_t view_count = 200;
constexpr size_t base_bytes = view_count * 16 * sizeof(float);

Tensor numbered_base() { return view(arange(view_count * 16) * 1.0, {view_count, 16}); }

/// Each sees the write to the one before.
Tensor add_in_turn(const std::vector<Tensor>& views) {
  for (size_t i = 1; i < views.size(); ++i) {
    views[i].add_(views[i - 1] * 0.5);
  }
  return views.back() * 1;
}

template <class F>
void expect_few_copies(const F& functionalized, int64_t dim) {
  const auto start = [dim] { return dim == 0 ? numbered_base() : contiguous(t(numbered_base())); };
  const Tensor expected = start();
  const Tensor last = add_in_turn(unbind(expected, dim));
  const Tensor base = start();
  Tensor result;
  EXPECT_LT(allocated_bytes([&] { result = functionalized(base, dim); }), 30 * base_bytes);
  EXPECT_TRUE(equal(base, expected));
  EXPECT_TRUE(equal(result, last));
}

TEST(ManyViews, WritesToArgumentsDoNotEachCopyTheBase) {
  const auto f = [](const Tensor& base, int64_t dim) {
    return functionalize(add_in_turn)(unbind(base, dim));
  };
  expect_few_copies(f, 0);
  expect_few_copies(f, 1);
}

TEST(ManyViews, WritesToViewsTakenInsideDoNotEachCopyTheBase) {
  for (const bool remove_views : {false, true}) {
    expect_few_copies(
        [&](const Tensor& base, int64_t dim) {
          return functionalize([&](const Tensor& x) { return add_in_turn(unbind(x, dim)); },
                               {.remove_views = remove_views})(base);
        },
        0);
  }
}

TEST(ManyViews, WritesToCapturedViewsDoNotEachCopyTheBase) {
  expect_few_copies(
      [](const Tensor& base, int64_t dim) {
        const std::vector<Tensor> views = unbind(base, dim);
        return functionalize([&](const Tensor& x) { return add_in_turn(views) + x; })(zeros({}));
      },
      0);
}

TEST(ManyViews, AValueThatTheTapeSavedIsNotOverwritten) {
  const Tensor x = tensor({1.0, 2.0, 3.0}).requires_grad_();
  const Tensor y = functionalize([](const Tensor& a) {
    const Tensor m = a * 1;
    m[0].add_(1);
    const Tensor squares = m * m;
    m[1].zero_();
    m[2].mul_(5);
    return sum(squares + m);
  })(x);
  y.backward();
  EXPECT_THAT(x.grad(), IsClose(tensor({5.0, 4.0, 11.0})));
}

TEST(ManyViews, ATraceHoldsForTheDistancesBetweenThem) {
  std::vector<Tensor> rows = unbind(numbered_base());
  const auto graph = trace(functionalize(add_in_turn), rows);
  const Tensor expected = numbered_base();
  (void)add_in_turn(unbind(expected));
  const Tensor shifted = slice(cat({ones({3, 16}), numbered_base()}), 0, 3);
  (void)graph(unbind(shifted));
  EXPECT_TRUE(equal(shifted, expected));
  std::swap(rows[5], rows[6]);
  EXPECT_THROW((void)graph(rows), GuardError);
}

TEST(ManyViews, AGraphFindsTheTwoOfItsInputsThatOverlap) {
  std::vector<Tensor> apart(view_count);
  std::ranges::generate(apart, [] { return ones({16}); });
  const auto graph = trace(functionalize(add_in_turn), apart);

  const Tensor base = numbered_base();
  const Tensor expected = numbered_base();
  (void)add_in_turn(unbind(expected));
  std::vector<Tensor> rows = unbind(base);
  (void)graph(rows);
  EXPECT_TRUE(equal(base, expected));

  rows[7] = narrow(view(base, {-1}), 0, (150 * 16) + 15, 16);
  EXPECT_THAT([&] { return graph(rows); },
              Fails<GuardError>("'arg7'", "shares memory with 'arg150'"));

  std::vector<float> memory(31);
  apart[3] = from_blob(memory.data(), {16}, {1});
  apart[90] = from_blob(&memory[15], {16}, {1});
  EXPECT_THAT([&] { return graph(apart); },
              Fails<GuardError>("'arg3'", "shares memory with 'arg90'"));
}

}  // namespace
}  // namespace strata

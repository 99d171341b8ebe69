// Known values for the C++ functions that do more than pass their arguments on.
#include <gmock/gmock.h>
#include <strata/runtime.h>
#include <strata/testing/matchers.h>

#include <cmath>
#include <limits>

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Tensor two_by_two() { return tensor({{1.0, -2.0}, {2.0, 4.0}}); }

TEST(Functions, TraceTakesAMatrixOrAFunction) {
  Tensor matrix = two_by_two();
  const Tensor fixed = two_by_two();
  EXPECT_THAT(trace(matrix), IsClose(tensor(5.0)));
  EXPECT_THAT(trace(fixed), IsClose(tensor(5.0)));
  EXPECT_THAT(trace(matrix * 2), IsClose(tensor(10.0)));

  const auto graph = trace([](const Tensor& m) { return trace(m); }, matrix);
  EXPECT_THAT(graph(eye(2)), IsClose(tensor(2.0)));
}

TEST(Functions, NoDimensionsStandForAll) {
  const Tensor x = tensor({{0.0, 3.0}, {not_a_number, 5.0}});
  EXPECT_THAT(nansum(x), IsClose(tensor(8.0)));
  EXPECT_THAT(nanmean(x, 0), IsClose(tensor({0.0, 4.0})));
  EXPECT_THAT(count_nonzero(x), IsClose(tensor(3)));
  EXPECT_THAT(count_nonzero(x, 1), IsClose(tensor({1, 2})));
  EXPECT_THAT(all_out(empty({}, DType::boolean), x), IsClose(tensor(false)));
  EXPECT_THAT(norm(two_by_two()), IsClose(tensor(5.0)));
  EXPECT_THAT(linalg_norm(two_by_two()), IsClose(tensor(5.0)));
}

template <class... Args>
concept Sortable = requires(Tensor x, Args... args) { sort(x, args...); } ||
                   requires(Tensor x, Args... args) { argsort(x, args...); } ||
                   requires(Tensor x, Args... args) { x.sort(args...); };
template <class T>
concept NamesADim = requires(Tensor x, T dim) { max(x, dim); } || requires(Tensor x, T dim) {
  x.min(dim);
} || requires(Tensor x, T dim) { x.sum(dim); };
template <class T>
concept KeepsDim = requires(Tensor x, T keepdim) { quantile(x, 0.5, 1, keepdim); };

static_assert(Sortable<int, bool> && !Sortable<bool, int>);
static_assert(NamesADim<int> && !NamesADim<double>);
static_assert(KeepsDim<bool> && !KeepsDim<const char*>);

TEST(Functions, BracesAreAListAndNeverOneNumber) {
  const Tensor x = tensor({{1.0, 2.0, 4.0}, {3.0, 7.0, 4.0}});
  EXPECT_THAT(x.sum({}), IsClose(tensor(21.0)));
  EXPECT_THAT(x.mean({}), IsClose(tensor(3.5)));
  EXPECT_THAT(x.sum(std::vector<int64_t>{1}), IsClose(tensor({7.0, 14.0})));
  EXPECT_THAT(x.split({2, 1}, 1), SizeIs(2));
  EXPECT_THROW((void)x.split({1}), ShapeError);
}

TEST(Functions, ANormsOrderIsANumberOrAName) {
  EXPECT_THAT(linalg_matrix_norm(two_by_two()), IsClose(tensor(5.0)));
  EXPECT_THAT(linalg_norm(two_by_two(), "fro"), IsClose(tensor(5.0)));
  EXPECT_THAT(linalg_matrix_norm(two_by_two(), 1), IsClose(tensor(6.0)));
  EXPECT_THAT(linalg_norm(tensor({0.0, 7.0, 2.0}), 0), IsClose(tensor(2.0)));
  EXPECT_THAT(norm(two_by_two(), 1, 0, false, DType::float64),
              IsClose(tensor({3, 6}, DType::float64)));
}

TEST(Functions, BracesAreIndicesAndANumberIsSections) {
  const Tensor x = arange(6);
  EXPECT_THAT(hsplit(x, 3), SizeIs(3));
  EXPECT_THAT(hsplit(x, {2}), ElementsAre(IsClose(arange(2)), IsClose(arange(2, 6))));
}

TEST(Functions, FactoriesHaveTheirOwnDefaults) {
  EXPECT_THAT(tril_indices(2, 2), IsClose(tensor({{0, 1, 1}, {0, 0, 1}})));
  EXPECT_THAT(hann_window(4), IsClose(tensor({0.0, 0.5, 1.0, 0.5})));
  EXPECT_THAT(hamming_window(2), IsClose(tensor({0.08, 1.0})));
  EXPECT_THAT(hamming_window(2, DType::float64), IsClose(tensor({0.08, 1.0}, DType::float64)));
}

TEST(Functions, LstmTakesItsStatesAsItsCellDoes) {
  const Tensor input = randn({1, 2, 3});
  const Tensor h = randn({1, 2, 4});
  const Tensor c = randn({1, 2, 4});
  const std::vector params = {randn({16, 3}), randn({16, 4})};
  const auto [output, h_n, c_n] = lstm(input, {h, c}, params, false, 1, 0, false, false, false);
  const auto [h_1, c_1] = lstm_cell(input[0], {h[0], c[0]}, params[0], params[1]);
  EXPECT_THAT(output[0], IsClose(h_1));
  EXPECT_THAT(c_n[0], IsClose(c_1));
}

TEST(Functions, ShiftsAreOperatorsOfCpp) {
  const Tensor x = tensor({1, -8});
  EXPECT_THAT(x << 2, IsClose(tensor({4, -32})));
  x >>= tensor({0, 1});
  EXPECT_THAT(x, IsClose(tensor({1, -4})));
}

TEST(Methods, Chain) {
  const Tensor x = two_by_two();
  EXPECT_THAT(x.abs().pow(2).clamp(2, 10).matmul(ones({2})).max(), IsClose(tensor(14.0)));
  EXPECT_THAT(x.std(1), IsClose(tensor({3.0, 2.0}) / std::sqrt(2.0)));
  EXPECT_THAT(x.clone().clamp_(0, 3).neg_(), IsClose(tensor({{-1.0, 0.0}, {-2.0, -3.0}})));
}

TEST(Methods, OptionsSuitFactoriesAndCasts) {
  const Tensor x = ones({2}, DType::int16);
  EXPECT_THAT(zeros({3}, x.options()), IsClose(tensor({0, 0, 0}, DType::int16)));
  EXPECT_THAT(tensor({1.5, 1.0}).to(x.options()), IsClose(x));
  EXPECT_EQ(x.to(Device(), DType::float64).dtype(), DType::float64);
  EXPECT_TRUE(x.to(TensorOptions()).is_same(x));
  EXPECT_TRUE(x.cpu().is_same(x));
}

TEST(Equal, ComparesShapesAndElements) {
  EXPECT_TRUE(equal(two_by_two(), two_by_two().t().contiguous().t()));
  EXPECT_TRUE(equal(tensor({1, 2}), tensor({1.0, 2.0})));
  EXPECT_TRUE(equal(zeros({0}), zeros({0})));
  EXPECT_FALSE(equal(two_by_two(), two_by_two().t()));
  EXPECT_FALSE(equal(ones({2}), ones({1})));
  EXPECT_FALSE(equal(tensor(not_a_number), tensor(not_a_number)));
}

TEST(Allclose, BroadcastsAndTakesTolerances) {
  const Tensor x = tensor({100.0, 100.5});
  EXPECT_FALSE(allclose(x, tensor(100.0)));
  EXPECT_TRUE(allclose(x, tensor(100.0), 0.01));
  EXPECT_FALSE(allclose(x, tensor(100.0), 0, 0.01));
  EXPECT_FALSE(allclose(tensor(not_a_number), tensor(not_a_number)));
  EXPECT_TRUE(allclose(tensor(not_a_number), tensor(not_a_number), 0, 0, true));
}

TEST(Allclose, IsSeenByModesAndCannotBeTracedAway) {
  const Tensor x = two_by_two().requires_grad_();
  const auto pick = [](const Tensor& a) { return allclose(a, a.t()) ? a : -a; };
  EXPECT_THAT(functionalize(pick)(x), IsClose(-x));
  EXPECT_THROW((void)trace(pick, x), Error);
  EXPECT_THROW((void)vmap(pick)(stack({eye(2), two_by_two()})), Error);
}

TEST(OutForms, WriteToOutAndReturnIt) {
  const Tensor x = two_by_two();
  const Tensor out = empty({2, 2}, DType::float64).t();
  const auto expect_written = [&](const Tensor& returned, const Tensor& expected) {
    EXPECT_TRUE(returned.is_same(out));
    EXPECT_THAT(out.to(DType::float32), IsClose(expected));
  };
  expect_written(sin_out(out, x), sin(x));
  expect_written(sub_out(out, x, 1, 3), x - 3);
  expect_written(selu_out(out, x), selu(x));
  expect_written(where_out(out, x > 0, x, 0), relu(x));
  expect_written(cumsum_out(out, x, 1), tensor({{1.0, -1.0}, {2.0, 6.0}}));
}

TEST(OutForms, MayOverlapTheirOperands) {
  const Tensor x = two_by_two();
  hardshrink_out(x, x.t(), 1.5);
  EXPECT_THAT(x, IsClose(tensor({{0.0, 2.0}, {-2.0, 4.0}})));
  sum_out(x[0], x, 1);
  EXPECT_THAT(x, IsClose(tensor({{2.0, 2.0}, {-2.0, 4.0}})));
}

TEST(OutForms, TakeATensorForEachResult) {
  const Tensor values = empty({2});
  const Tensor indices = empty({2}, DType::int64);
  const auto [first, second] = max_out(values, indices, two_by_two(), 1);
  EXPECT_TRUE(first.is_same(values) && second.is_same(indices));
  EXPECT_THAT(values, IsClose(tensor({1.0, 4.0})));
  EXPECT_THAT(indices, IsClose(tensor({0, 1})));
}

TEST(OutForms, RefuseATensorThatDoesNotFitAndWriteNothing) {
  const Tensor x = two_by_two();
  EXPECT_THAT([&] { mish_out(empty({3, 2, 2}), x); },
              ThrowsMessage<ShapeError>(HasSubstr("the result has shape [2, 2]")));
  EXPECT_THROW(mish_out(empty({2, 2}, DType::int64), x), TypeError);
  EXPECT_THROW(mish_out(empty({2}).expand({2, 2}), x), ShapeError);
  EXPECT_THROW(mish_out(Tensor(), x), TypeError);

  const Tensor values = zeros({2});
  EXPECT_THROW(max_out(values, empty({3}, DType::int64), x, 1), ShapeError);
  EXPECT_THAT(values, IsClose(zeros({2})));
}

TEST(OutForms, PassGradientsOn) {
  const Tensor x = two_by_two().requires_grad_();
  softshrink_out(empty({2, 2}), x, 1.5).sum().backward();
  EXPECT_THAT(x.grad(), IsClose(tensor({{0.0, 1.0}, {1.0, 1.0}})));
}

}  // namespace
}  // namespace strata

// Edges at which ATen refuses a call, or gives what its formula would not suggest.
#include <gmock/gmock.h>
#include <strata/runtime.h>

#include "by_name.h"
#include "support.h"

namespace strata {
namespace {

void expect_refused(const std::string& name, std::initializer_list<Value> args,
                    const std::string& reason) {
  EXPECT_THAT([&] { return aten(name, args); }, Fails<Error>(reason)) << name;
}

TEST(Images, MayComeInAnEmptyBatchButNeedAChannel) {
  const Dims one = {1};
  for (const int64_t rank : {1, 2, 3}) {
    const auto images = [&](int64_t count, int64_t channels) {
      Shape shape(static_cast<size_t>(rank + 2), 3);
      shape[0] = count;
      shape[1] = channels;
      return ones(shape);
    };
    const auto expect_check = [&](const std::string& kind, const Dims& sizes) {
      const std::string name = fmt::format("{}{}d", kind, rank);
      EXPECT_EQ(aten(name, {images(0, 2), sizes}).size(1), 2) << name;
      expect_refused(name, {images(2, 0), sizes}, "no channel");
    };
    expect_check("max_pool", one);
    expect_check("avg_pool", one);
    expect_check("adaptive_max_pool", Dims(static_cast<size_t>(rank), 1));
    expect_check("reflection_pad", Dims(static_cast<size_t>(2 * rank), 1));
    expect_check("replication_pad", Dims(static_cast<size_t>(2 * rank), 1));
    expect_refused(fmt::format("max_pool{}d", rank), {images(1, 0)[0], one}, "no channel");
  }
  expect_refused("im2col", {ones({0, 3, 3}), one, one, one, one}, "no channel");
}

TEST(Assembling, RefusesRanksThatItHasNoMeaningFor) {
  expect_refused("flipud", {ones({})}, "at least 1 dimension");
  expect_refused("cartesian_prod", {std::vector{ones({2}), ones({})}}, "'tensors[1]'");
}

TEST(IndexAdd, TakesAnyFactorOfBoolsForTrue) {
  const Tensor yes = tensor({true});
  EXPECT_THAT(index_add(yes, 0, tensor({0}), yes, -1), IsClose(yes));
}

TEST(Logspace, OfIntegersRunsBetweenWholeExponents) {
  EXPECT_THAT(aten("logspace", {0, 1.2, 3, 10.0, DType::int32}), HasValues({1, 3, 10}));
}

TEST(Addr, WorksInTheDtypeOfItsTensors) {
  const Tensor some = tensor({true, false});
  const Tensor addend = tensor({{false, false}, {false, true}});
  EXPECT_THAT(aten("addr", {addend, some, some}), IsClose(tensor({{true, false}, {false, true}})));
  EXPECT_THAT(aten("addr", {addend, some, some, 2, false}), IsClose(addend));
  expect_refused("addr", {tensor(1), arange(2), arange(2), 0.5}, "'beta' is 0.5");
  expect_refused("addr", {ones({}), ones({2}), ones({2}), 1, true}, "'alpha'");
}

TEST(UniqueConsecutive, ComparesWholeSlicesAlongADimension) {
  const Tensor x = tensor({{1, 1, 1, 1}, {2, 2, 3, 2}});
  const Values found = get_op("aten::unique_consecutive").call({x, false, false, -1});
  EXPECT_THAT(found[0].as<Tensor>(), HasValues({{1, 1, 1}, {2, 3, 2}}));
  EXPECT_THAT(found[1].as<Tensor>(), HasValues({0, 0, 1, 2}));
  EXPECT_THAT(found[2].as<Tensor>(), HasValues({2, 1, 1}));
  EXPECT_EQ(aten("unique_consecutive", {ones({0, 2}), true, true, 0}).sizes(), Dims({0, 2}));
  expect_refused("unique_consecutive", {ones({2, 0}), true, true, 0}, "nothing to compare");
}

TEST(Arange, OfIntegersCountsUpToAnEndThatIsNotWhole) {
  EXPECT_THAT(arange(0, 3.1, 1, DType::int64), HasValues({0, 1, 2, 3}));
}

TEST(MatrixNorm, OfNoElementsIsZero) {
  EXPECT_THAT(aten("linalg_matrix_norm", {ones({3, 0}), 1}), IsClose(zeros({})));
}

TEST(BinaryCrossEntropy, RefusesATargetThatIsNoProbability) {
  expect_refused("binary_cross_entropy", {full({1}, 0.5), full({1}, 2.0)}, "'target'");
}

}  // namespace
}  // namespace strata

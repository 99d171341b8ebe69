#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/modes/fake.h>
#include <strata/modes/trace.h>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

using Indices = std::vector<Tensor>;

Tensor counting(const Shape& shape, DType dtype = DType::float32) {
  return view(to(arange(numel(shape)), dtype), shape);
}

TEST(Nonzero, ListsCoordinatesInRowMajorOrder) {
  for (const Tensor& x : in_several_layouts(tensor({{0.0, 2.0, -0.0}, {quiet_nan, 0.0, 0.5}}))) {
    EXPECT_THAT(nonzero(x), IsClose(tensor({{0, 1}, {1, 0}, {1, 2}})));
  }
  EXPECT_EQ(nonzero(tensor(3)).sizes(), (Dims{1, 0}));
  EXPECT_EQ(nonzero(tensor(0)).sizes(), (Dims{0, 0}));
  EXPECT_EQ(nonzero(ones({2, 0, 3})).sizes(), (Dims{0, 3}));
}

TEST(Nonzero, AgreesWithALoopAtAnySizeAndDensity) {
  for (const int64_t rows : {1, 50, 15000}) {
    for (const double density : {0.001, 0.5, 1.0}) {
      const Tensor mask = rand({rows, 3, 7}) < density;
      std::vector<int64_t> coordinates;
      std::vector<int64_t> flat;
      for (int64_t i = 0; const bool is_set : mask.span<bool>()) {
        if (is_set) {
          coordinates.insert(coordinates.end(), {i / 21, i / 7 % 3, i % 7});
          flat.push_back(i);
        }
        ++i;
      }
      EXPECT_EQ(with_threads(3, [&] { return nonzero(mask); }).to_vector<int64_t>(), coordinates);
      for (const Tensor& x : in_several_layouts(counting({rows, 3, 7}))) {
        EXPECT_EQ(with_threads(3, [&] { return index(x, {mask}); }).to_vector<int64_t>(), flat);
      }
    }
  }
}

TEST(Index, PlacesThePositionsWhereAdjacentIndicesStoodAndOtherwiseFirst) {
  const Tensor x = counting({2, 3, 4});
  EXPECT_THAT(index(x, {Tensor(), tensor({0, -1}), tensor({1, 2})}),
              HasValues({{1, 10}, {13, 22}}));
  EXPECT_THAT(index(x, {tensor({1, 0}), Tensor(), tensor(-1, DType::int32)}),
              HasValues({{15, 19, 23}, {3, 7, 11}}));
  const Tensor pair = tensor({{0}, {1}});
  EXPECT_EQ(index(zeros({5, 2, 6, 3}), {Tensor(), pair, Tensor(), tensor({0, 1, 2})}).sizes(),
            (Dims{2, 3, 5, 6}));
}

TEST(Index, TakesAMaskForThePositionsWhereItHolds) {
  const Tensor x = counting({2, 3});
  const Tensor ends = tensor({true, false, true});
  EXPECT_THAT(index(x, {x > 3}), HasValues({4, 5}));
  EXPECT_THAT(index(x, {Tensor(), ends}), HasValues({{0, 2}, {3, 5}}));
  EXPECT_THAT(index(x, {tensor({1, 0}), to(ends, DType::uint8)}), HasValues({3, 2}));
  EXPECT_THAT(index(x, {tensor({false, true}), ends}), HasValues({3, 5}));
  EXPECT_EQ(index(x, {tensor(false)}).sizes(), (Dims{0, 2, 3}));
  EXPECT_THAT(masked_select(x, ends), HasValues({0, 2, 3, 5}));
  EXPECT_THAT(masked_select(tensor(7), ends), HasValues({7, 7}));
}

TEST(Index, AgreesWithIndexSelectAndIndexAddAtAnySize) {
  for (const Shape& shape : {Shape{3, 4, 5}, Shape{70, 9, 130}, Shape{20000, 2, 3}}) {
    for (const DType dtype : {DType::int8, DType::bfloat16, DType::float32, DType::float64}) {
      for (int64_t dim = 0; dim < 3; ++dim) {
        Indices indices(dim);
        const Tensor ids = indices.emplace_back(randint(0, shape[dim], {shape[dim] + 3}));
        for (const Tensor& x : in_several_layouts(small_integers(shape, dtype))) {
          const Tensor picked = with_threads(3, [&] { return index(x, indices); });
          ASSERT_TRUE(all(picked == index_select(x, dim, ids)).item<bool>());
          const Tensor totals = index_add(x, dim, ids, picked);
          with_threads(3, [&] { return index_put_(x, indices, picked, true); });
          ASSERT_TRUE(all(x == totals).item<bool>());
        }
      }
    }
  }
}

TEST(Index, RejectsIndicesThatDoNotFit) {
  const Tensor x = zeros({2, 3});
  const auto with = [&](const Indices& indices) { return [=] { return index(x, indices); }; };
  EXPECT_THAT(with({Tensor(), tensor({0, -4})}), Fails<IndexError>("'indices[1]' holds -4"));
  EXPECT_THAT(with({tensor({2})}), Fails<IndexError>("holds 2, but dim 0 of shape [2, 3]"));
  EXPECT_THAT(with({tensor({0.0})}), Fails<TypeError>("'indices[0]' is float32"));
  EXPECT_THAT(with({x > 0, tensor(0)}), Fails<IndexError>("spans 3 dimensions"));
  EXPECT_THAT(with({tensor({true})}), Fails<IndexError>("mask of shape [1]"));
  EXPECT_THAT(with({tensor({0, 1}), tensor({0, 1, 2})}), Fails<ShapeError>("'indices[1]'"));
  EXPECT_THAT(with({tensor({true, true}), tensor({0, 1, 2})}), Fails<ShapeError>("'indices[1]'"));
  EXPECT_THAT(with({Tensor()}), Fails<ValueError>("holds no tensor"));
  EXPECT_THAT([] { return index(FakeMode().from_real(zeros({0})), {tensor(0)}); },
              Fails<IndexError>("which is empty"));
  EXPECT_THAT([&] { return masked_select(x, x); }, Fails<TypeError>("'mask' is float32"));
}

TEST(IndexPut, KeepsTheLaterValueOrAddsAll) {
  const Indices ids = {tensor({0, 2, -3})};
  const Tensor values = tensor({1.0, 2.0, 4.0});
  EXPECT_THAT(index_put(ones({3}), ids, values), HasValues({4, 1, 2}));
  EXPECT_THAT(index_put(ones({3}), ids, values, true), HasValues({6, 1, 3}));
  EXPECT_THAT(index_put(tensor({true, false, false}), ids, tensor(true), true),
              HasValues({true, false, true}));

  const Indices same = {zeros({100000}, DType::int64)};
  EXPECT_THAT(with_threads(3, [&] { return index_put(zeros({1}), same, counting({100000})); }),
              HasValues({99999}));
}

TEST(IndexPut, AddsHalfTypesInFloat32) {
  const Tensor one = ones({}, DType::bfloat16);
  EXPECT_THAT(index_put(zeros({1}, one.dtype()), {zeros({1024}, DType::int64)}, one, true),
              HasValues({1024}));
}

TEST(IndexPut, WritesThroughAMask) {
  const Tensor x = counting({2, 3});
  EXPECT_THAT(index_put(x, {x > 3}, tensor({8.0, 9.0})), HasValues({{0, 1, 2}, {3, 8, 9}}));
  EXPECT_THAT(index_put(x, {tensor({true, false})}, tensor(7)), HasValues({{7, 7, 7}, {3, 4, 5}}));
  EXPECT_THAT(index_put(x, {x > 3}, tensor(1.0), true), HasValues({{0, 1, 2}, {3, 5, 6}}));
}

TEST(IndexPut, ReadsItsArgumentsBeforeWriting) {
  const Tensor x = tensor({1, 2, 0});
  EXPECT_THAT(index_put_(x, {x}, x), HasValues({0, 1, 2}));
  const Tensor flags = tensor({{true, true}, {false, true}});
  EXPECT_THAT(index_put_(flags, {t(flags)}, tensor(false)),
              HasValues({{false, true}, {false, false}}));
}

TEST(IndexPut, WritesNothingIfItFails) {
  const Tensor x = zeros({3});
  const auto with = [&](const Tensor& ids, const Tensor& values) {
    return [=] { return index_put_(x, {ids}, values); };
  };
  EXPECT_THAT(with(tensor({0, 3}), ones({2})), Fails<IndexError>("holds 3"));
  EXPECT_THAT(with(tensor({0, 1}), ones({3})), Fails<ShapeError>("'values' has shape [3]"));
  EXPECT_THAT(with(x == 0, ones({2})), Fails<ShapeError>("'values' has shape [2]"));
  EXPECT_THAT(with(tensor({0}), tensor({1})), Fails<TypeError>("'values' has dtype int64"));
  EXPECT_THAT(x, HasValues({0, 0, 0}));
  EXPECT_THAT([&] { return index_put_(expand(x, {2, 3}), {tensor({0})}, x); },
              Fails<ShapeError>("share one address"));
}

TEST(AdvancedIndexing, HasFirstAndSecondDerivatives) {
  const Tensor x = randn({3, 2, 3});
  const Tensor mask = tensor({{true, false, true}, {false, true, true}});
  for (const Indices& indices :
       {Indices{tensor({2, 0}), Tensor(), tensor({1, -1})}, Indices{Tensor(), mask}}) {
    EXPECT_EQ(derivative_faults([&](const Tensor& a) { return index(a * a, indices); }, x), "");
    for (const bool accumulate : {false, true}) {
      const auto put = [&](const Tensor& a, const Tensor& b) {
        return index_put_(a * a, indices, b * b, accumulate);
      };
      EXPECT_EQ(derivative_faults(put, x, index(x, indices)), "");
      EXPECT_EQ(derivative_faults(put, x, randn({})), "");
    }
  }
  EXPECT_EQ(derivative_faults([](const Tensor& a) { return index(a * a, {tensor({1, 1})}); }, x),
            "");
  EXPECT_EQ(derivative_faults([&](const Tensor& a) { return masked_select(a * a, mask); },
                              randn({2, 1, 3})),
            "");
}

TEST(AdvancedIndexing, GivesFakesTheStridesOfRealResults) {
  const Indices ids = {tensor({1, 0})};
  for (const Tensor& x : in_several_layouts(counting({2, 3, 4}))) {
    FakeMode mode;
    const Tensor fake = mode.from_real(x);
    EXPECT_TRUE(identical(index(fake, ids).spec(), index(x, ids).spec()));
    EXPECT_TRUE(identical(index_put(fake, ids, x).spec(), index_put(x, ids, x).spec()));
  }
}

TEST(AdvancedIndexing, MakesASymbolOnlyForASizeThatAMaskDecides) {
  FakeMode mode;
  const ModeScope scope(mode);
  const Tensor x = zeros({2, 3});
  index_put_(x, {x > 0}, ones({}));
  EXPECT_EQ(index(x, {tensor({0, 1}), x[0] > 0}).sizes(), Dims{2});
  EXPECT_EQ(mode.shape_env().symbols().size(), 0);
  const SymInt count = index(x, {x > 0}).sym_size(0);
  EXPECT_EQ(mode.shape_env().symbols().size(), 1);
  EXPECT_TRUE(is_known((count >= 0) & (count <= 6)));
  EXPECT_THROW((void)count.guard(), DataDependentError);
}

TEST(AdvancedIndexing, TracesWithItsGradientsForAnyCount) {
  const auto step = [](const Tensor& input) {
    const Tensor x = detach(input).requires_grad_();
    const Tensor mask = x > 0;
    const Tensor picked = index(x, {mask});
    const Tensor rows = index(x, {select(mask, 1, 0)});
    const Tensor y = index_put_(x * 3, {mask}, picked * picked);
    index_put_(y, {x < -2}, sum(x));
    (sum(y * y) + sum(exp(rows)) + sum(masked_select(x, x < 1))).backward();
    return std::vector{detach(y), x.grad(), nonzero(mask)};
  };
  const auto graph = trace({.symbolic = true}, step, randn({4, 3}));
  for (const Tensor& x :
       {small_integers({5, 6}), -ones({2, 2}), tensor({{1.0, 0.0}, {0.0, 0.0}})}) {
    const std::vector<Tensor> traced = graph(x);
    const std::vector<Tensor> eager = step(x);
    for (size_t i = 0; i < eager.size(); ++i) {
      EXPECT_THAT(traced[i], IsClose(eager[i]));
    }
  }
}

}  // namespace
}  // namespace strata

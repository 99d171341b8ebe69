#include <strata/dispatch/library.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/normalization.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/modes/trace.h>

#include "kernels/instruction_sets.h"
#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

/// The definition, over the last dimension.
Tensor plain_standard(const Tensor& x, bool centres = true) {
  const Tensor deviation = centres ? x - mean(x, -1, true) : x;
  return deviation / sqrt(mean(deviation * deviation, -1, true) + 1e-5);
}

/// Compares the result and the gradients of `fused` with those of `plain` in float64.
void expect_same(const Function& fused, const Function& plain, Tensors x) {
  Tensors wide;
  for (Tensor& each : x) {
    each = detach(each).requires_grad_();
    wide.push_back(to(each, DType::float64));
  }
  const Tensor out = fused(x);
  const Tensor expected = to(plain(wide), out.dtype());
  const Tolerance tolerance =
      out.dtype() == DType::float32 ? Tolerance{1e-4, 2e-4} : Tolerance{1e-10, 1e-10};
  EXPECT_THAT(out, IsClose(expected, tolerance));
  const Tensor grad = randn(out.sym_sizes(), out.dtype());
  const Tensors actual = gradients(out, x, grad);
  const Tensors wanted = gradients(expected, x, grad);
  for (size_t i = 0; i < x.size(); ++i) {
    EXPECT_THAT(actual[i], IsClose(wanted[i], tolerance)) << "gradient " << i;
  }
}

Tensor over_last(const Tensors& x) { return layer_norm(x[0], {x[0].sym_size(-1)}, x[1], x[2]); }
Tensor plain_over_last(const Tensors& x) { return (plain_standard(x[0]) * x[1]) + x[2]; }
Tensor rms_over_last(const Tensors& x) { return rms_norm(x[0], {x[0].sym_size(-1)}, x[1], 1e-5); }
Tensor in_two_groups(const Tensors& x) { return group_norm(x[0], 2, x[1], x[2]); }

Tensor plain_in_two_groups(const Tensors& x) {
  const Tensor standard = plain_standard(reshape(x[0], {x[0].size(0), 2, -1}));
  return (view(standard, x[0].sym_sizes()) * unsqueeze(x[1], 1)) + unsqueeze(x[2], 1);
}

TEST(LayerNorm, StandardizesTheLastDimensions) {
  const Tensor x = tensor({{1.0, 3.0}, {14.0, 2.0}});
  EXPECT_THAT(layer_norm(x, {2}, tensor({2.0, 3.0}), tensor({0.0, 1.0}), 0),
              HasValues({{-2, 4}, {2, -2}}));
  EXPECT_THAT(layer_norm(x, {2, 2}, {}, {}, 8.5) * 6, HasValues({{-4, -2}, {9, -3}}));
  EXPECT_THAT(rms_norm(tensor({1.0, 7.0}), {2}), HasValues({0.2, 1.4}));
  EXPECT_THAT(group_norm(view(x, {1, 4}), 2, {}, {}, 0), HasValues({{-1, 1, 1, -1}}));
}

TEST(LayerNorm, MatchesTheDefinitionAcrossVectorsAndBlocks) {
  on_each_instruction_set([] {
    for (const DType dtype : {DType::float32, DType::float64}) {
      for (const auto& [rows, length] :
           {std::pair{3, 1}, {2, 7}, {33, 16}, {70, 49}, {2, 2048}, {5, 4133}}) {
        SCOPED_TRACE(fmt::format("{} rows of {} {}", rows, length, dtype));
        const Tensors x = {randn({rows, length}, dtype), randn({length}, dtype),
                           randn({length}, dtype)};
        expect_same(over_last, plain_over_last, x);
        expect_same(rms_over_last,
                    [](const Tensors& a) { return plain_standard(a[0], false) * a[1]; },
                    {x[0], x[1]});
      }
    }
  });
}

TEST(GroupNorm, MatchesTheDefinitionAcrossVectorsAndBlocks) {
  on_each_instruction_set([] {
    for (const DType dtype : {DType::float32, DType::float64}) {
      for (const Shape& shape : {Shape{35, 38, 1}, {13, 6, 5}, {3, 2, 49}, {1, 4, 2500}}) {
        SCOPED_TRACE(fmt::format("{}{}", dtype, shape));
        expect_same(in_two_groups, plain_in_two_groups,
                    {randn(shape, dtype), randn({shape[1]}, dtype), randn({shape[1]}, dtype)});
      }
    }
  });
}

TEST(LayerNorm, TakesAnyLayout) {
  const Tensor strided = select(randn({6, 2}), 1, 0);
  for (const Tensor& x : in_several_layouts(randn({3, 6, 6}))) {
    expect_same(over_last, plain_over_last, {x, strided, strided});
    expect_same(in_two_groups, plain_in_two_groups, {x, strided, strided});
  }
}

TEST(GroupNorm, KeepsChannelsLast) {
  const Tensor x = randn({2, 4, 3, 3});
  const Tensor out = group_norm(contiguous(x, MemoryFormat::channels_last), 2);
  EXPECT_EQ(out.strides(), (Dims{36, 1, 12, 4}));
  EXPECT_THAT(out, IsClose(group_norm(x, 2), exactly));
}

TEST(LayerNorm, StaysAccurateBesideALargeMeanAndAlongALongRow) {
  for (const int64_t length : {37, 1'000'003}) {
    const Tensor x = randn({length}) + 1e5;
    EXPECT_THAT(layer_norm(x, {length}),
                IsClose(to(plain_standard(to(x, DType::float64)), DType::float32)));
  }
}

TEST(LayerNorm, DoesNotDependOnTheNumberOfThreads) {
  const Tensors x = {randn({200, 300}).requires_grad_(), randn({300}).requires_grad_(),
                     randn({300}).requires_grad_()};
  const auto all_results = [&] {
    const Tensor out = over_last(x);
    const Tensors grads = gradients(out, x, x[0]);
    return cat({out, grads[0], stack({grads[1], grads[2]})});
  };
  EXPECT_THAT(with_threads(2, all_results), IsClose(with_threads(1, all_results), exactly));
}

TEST(LayerNorm, ComputesHalfTypesInFloat32) {
  const Tensor x = tensor({60000.0, -60000.0}, DType::float16);
  EXPECT_THAT(layer_norm(x, {2}, tensor({2.0, 3.0})), IsClose(tensor({2.0, -3.0}, DType::float16)));
  EXPECT_THAT(rms_norm(x, {2}), IsClose(tensor({1.0, -1.0}, DType::float16)));
}

TEST(LayerNorm, GivesItsParametersZeroGradientsFromAnEmptyBatch) {
  const Tensors x = {ones({0, 2}), ones({2}).requires_grad_(), ones({2}).requires_grad_()};
  EXPECT_THAT(stack(gradients(sum(over_last(x)), {x[1], x[2]})), IsClose(zeros({2, 2})));
}

TEST(LayerNorm, HasSecondDerivatives) {
  const Tensors x = {randn({2, 4, 4}), randn({4}), randn({4})};
  for (const auto f : {over_last, in_two_groups, rms_over_last}) {
    EXPECT_EQ(gradcheck({.second_order = true}, f, x).failure, "");
  }
}

TEST(LayerNorm, NativeFormsShareStatisticsAndGiveOnlyTheGradientsAskedFor) {
  const Tensor x = tensor({{1.0, 2.0, 6.0}}).requires_grad_();
  const Tensor grad = tensor({{1.0, 0.0, 2.0}});
  const Values forward =
      get_op("aten::native_layer_norm").call({x, Shape{3}, std::nullopt, std::nullopt, 13.0 / 3});
  EXPECT_THAT(forward[1].as<Tensor>(), HasValues({{3}}));
  EXPECT_THAT(forward[2].as<Tensor>() * 3, HasValues({{1}}));
  EXPECT_FALSE(forward[1].as<Tensor>().requires_grad());
  const Values backward = get_op("aten::native_layer_norm_backward")
                              .call({grad, x, Shape{3}, forward[1], forward[2], std::nullopt,
                                     zeros({3}), std::vector{true, false, true}});
  EXPECT_THAT(backward[0].as<Tensor>(), IsClose(gradients(forward[0].as<Tensor>(), {x}, grad)[0]));
  EXPECT_FALSE(backward[1].as<Tensor>().defined());
  EXPECT_THAT(backward[2].as<Tensor>(), HasValues({1, 0, 2}));
}

TEST(LayerNorm, IsTracedForAnyBatch) {
  const auto f = [](const Tensor& x) { return group_norm(layer_norm(x, {x.sym_size(-1)}), 2); };
  const auto graph = trace({.symbolic = true}, f, randn({3, 4, 5}));
  const Tensor x = randn({7, 4, 9});
  EXPECT_THAT(graph(x), IsClose(f(x)));
}

TEST(LayerNorm, RejectsArgumentsThatDoNotFit) {
  const Tensor x = ones({2, 6});
  for (const Shape& shape : {Shape{}, {2}, {1, 2, 6}}) {
    EXPECT_THAT([&] { return layer_norm(x, shape); }, Fails<ShapeError>("'normalized_shape' is"));
  }
  EXPECT_THAT([&] { return layer_norm(x, {6}, {}, ones({2, 3})); },
              Fails<ShapeError>("'bias' has shape [2, 3]"));
  EXPECT_THAT([&] { return layer_norm(x, {6}, ones({6}, DType::float64)); },
              Fails<TypeError>("'weight' has dtype float64"));
  EXPECT_THAT([&] { return rms_norm(x > 0, {6}); }, Fails<TypeError>("'input' is bool"));
  for (const int64_t groups : {-2, 0, 4}) {
    EXPECT_THAT([&] { return group_norm(x, groups); }, Fails<ValueError>("divide the 6 channels"));
  }
  EXPECT_THAT([&] { return group_norm(ones({6}), 2); }, Fails<ShapeError>("a channel dimension"));
}

TEST(BatchNorm, FunctionalFormReturnsTheRunningStatisticsAndLeavesItsArguments) {
  const Tensor running_mean = zeros({2});
  const Tensor running_var = ones({2});
  const auto run = [&](bool training) {
    const Values results = get_op("aten::_native_batch_norm_legit_functional")
                               .call({tensor({{1.0, 10.0}, {3.0, 2.0}}), std::nullopt, std::nullopt,
                                      running_mean, running_var, training, 0.5, 0.0});
    return stack({results[3].as<Tensor>(), results[4].as<Tensor>()});
  };
  EXPECT_THAT(run(true), HasValues({{1.0, 3.0}, {1.5, 16.5}}));
  EXPECT_THAT(run(false), HasValues({{0, 0}, {1, 1}}));
  EXPECT_THAT(stack({running_mean, running_var}), HasValues({{0, 0}, {1, 1}}));
}

}  // namespace
}  // namespace strata

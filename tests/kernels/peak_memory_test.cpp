// Calls whose plain formulas have temporaries, or gradients of them, far larger than the job.
#include <gmock/gmock.h>
#include <strata/runtime.h>

#include <functional>

#include "by_name.h"
#include "support.h"

namespace strata {
namespace {

using Operands = std::vector<Tensor>;
using Formula = std::function<Tensor(const Operands&)>;

Operands random_operands(std::initializer_list<Shape> shapes) {
  const Generator generator(7);
  Operands operands;
  for (const Shape& shape : shapes) {
    operands.push_back(randn(shape, DType::float64, generator).requires_grad_());
  }
  return operands;
}

/// The result, and then the gradient of each operand.
Operands with_gradients(const Formula& f, const Operands& operands) {
  const Tensor y = f(operands);
  Operands all = gradients(y, operands, randn(y.sym_sizes(), y.dtype(), Generator(8)));
  all.insert(all.begin(), y.detach());
  return all;
}

/// `f` gives what `reference` does, and needs at most twice the memory of what it is given and
/// gives, plus `constant` bytes.
void expect_lean(const Formula& f, const Formula& reference, const Operands& operands,
                 size_t constant = 1 << 20) {
  const ExcludeKeys unchecked(Key::schema_check);  // Its copies of the arguments would count.
  const size_t before = memory_stats().bytes_in_use;
  reset_peak_memory();
  const Operands found = with_gradients(f, operands);
  const size_t added = memory_stats().peak_bytes_in_use - before;
  const Operands wanted = with_gradients(reference, operands);
  size_t bytes = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    EXPECT_THAT(found[i], IsClose(wanted[i], Tolerance{1e-9, 1e-9})) << "tensor " << i;
    bytes += static_cast<size_t>(found[i].numel()) * sizeof(double);
  }
  // Each of these has a twin of its size in the job: an operand, or the result's gradient.
  EXPECT_LE(added, (3 * bytes) + constant);
}

/// Each of `x`, expanded to the batch that they share.
Operands expanded_to_batch(Operands x) {
  Shape batch;
  for (const Tensor& each : x) {
    batch = broadcast_shapes(batch, Shape(each.sym_sizes().begin(), each.sym_sizes().end() - 2));
  }
  for (Tensor& each : x) {
    Shape shape = batch;
    shape.push_back(each.sym_size(-2));
    shape.push_back(each.sym_size(-1));
    each = expand(each, shape);
  }
  return x;
}

Tensor product_of(const Operands& x) { return matmul(x[0], x[1]); }
Tensor expanded_product_of(const Operands& x) { return product_of(expanded_to_batch(x)); }

TEST(PeakMemory, OfABroadcastMatmulFollowsItsOperands) {
  for (const auto& [left, right] : std::vector<std::pair<Shape, Shape>>{
           {{64, 48}, {200, 48, 1}},
           {{200, 2, 48}, {1, 48, 64}},
           {{3, 1, 64, 48}, {3, 70, 48, 2}},
           {{20, 2, 1, 3, 200}, {2, 30, 200, 2}},
           {{1, 9, 2, 1, 2, 100}, {8, 1, 1, 7, 100, 3}},
       }) {
    SCOPED_TRACE(fmt::format("{} by {}", left, right));
    const Operands x = random_operands({left, right});
    expect_lean(product_of, expanded_product_of, x, 1 << 18);
    EXPECT_TRUE(product_of(x).is_contiguous());
  }
}

TEST(PeakMemory, OfABroadcastMatmulStaysLowUnderVmapAndWithSymbolicSizes) {
  const Operands x = random_operands({{64, 48}, {20, 10, 48, 1}});
  const auto shared_left = [](const Operands& all) {
    return vmap([&](const Tensor& right) { return matmul(all[0], right); })(all[1]);
  };
  expect_lean(shared_left, expanded_product_of, x);
  const auto graph = trace(
      {.symbolic = true}, [](const Tensor& a, const Tensor& b) { return matmul(a, b); },
      zeros({5, 4}, DType::float64), zeros({2, 3, 4, 1}, DType::float64));
  expect_lean([&](const Operands& all) { return graph(all[0], all[1]); }, expanded_product_of, x);
}

TEST(PeakMemory, OfEinsumDoesNotDependOnTheOrderOfItsOperands) {
  expect_lean([](const Operands& x) { return einsum("bi,cj,ij->bc", x); },
              [](const Operands& x) { return mm(mm(x[0], x[2]), t(x[1])); },
              random_operands({{30, 31}, {32, 33}, {31, 33}}));
}

TEST(PeakMemory, OfAttentionToSharedKeysFollowsItsOperands) {
  const Tensor mask = arange(200) % 7 != 0;
  const auto attend = [&](const Operands& x) {
    return scaled_dot_product_attention(x[0], x[1], x[2], mask);
  };
  const auto expanded = [&](const Operands& x) { return attend(expanded_to_batch(x)); };
  const auto mapped = [&](const Operands& x) {
    return vmap([&](const Tensor& query) { return attend({query, x[1], x[2]}); })(x[0]);
  };
  const Operands x = random_operands({{100, 2, 3, 16}, {2, 200, 16}, {2, 200, 24}});
  expect_lean(attend, expanded, x);
  expect_lean(mapped, expanded, x);
  EXPECT_EQ(attend(x).strides(), expanded(x).strides());
}

TEST(PeakMemory, OfTakingFromABroadcastTensorFollowsItsOperands) {
  const Tensor index = randint(0, 300, {100, 2, 1}, {}, Generator(1));
  expect_lean(
      [&](const Operands& x) { return take_along_dim(x[0], index, 1); },
      [&](const Operands& x) { return view(index_select(x[0], 1, flatten(index)), {100, 2, 40}); },
      random_operands({{1, 300, 40}}));
}

TEST(PeakMemory, OfGatheringFromASharedTensorUnderVmapFollowsItsOperands) {
  const Tensor index = randint(0, 300, {100, 2, 40}, {}, Generator(1));
  expect_lean(
      [&](const Operands& x) {
        return vmap([&](const Tensor& own) { return gather(x[0], 0, own); })(index);
      },
      [&](const Operands& x) { return gather(expand(x[0], {100, 300, 40}), 1, index); },
      random_operands({{300, 40}}));
}

TEST(PeakMemory, OfDistancesBetweenBroadcastBatchesFollowsItsOperands) {
  const auto distances = [](const Operands& x) { return cdist(x[0], x[1]); };
  const auto expanded = [&](const Operands& x) { return distances(expanded_to_batch(x)); };
  const auto mapped = [](const Operands& x) {
    return vmap([&](const Tensor& points) { return cdist(points, x[1]); })(x[0]);
  };
  expect_lean(distances, expanded, random_operands({{100, 64}, {60, 1, 64}}));
  expect_lean(mapped, expanded, random_operands({{60, 1, 64}, {100, 64}}));
}

TEST(PeakMemory, OfInnerProductsOfAllPairsFollowsItsOperands) {
  const Operands x = random_operands({{100, 1, 128}, {90, 128}});
  const auto pairs = [](const Operands& all) { return mm(squeeze(all[0], 1), t(all[1])); };
  const auto unit = [](const Tensor& v) { return v / linalg_vector_norm(v, 2, -1, true); };
  expect_lean([](const Operands& all) { return aten("linalg_vecdot", {all[0], all[1]}); }, pairs,
              x);
  expect_lean([](const Operands& all) { return aten("cosine_similarity", {all[0], all[1], -1}); },
              [&](const Operands& all) { return pairs({unit(all[0]), unit(all[1])}); }, x);
}

TEST(PeakMemory, OfChainsAndContractionsFollowsTheirOperands) {
  expect_lean([](const Operands& x) { return aten("linalg_multi_dot", {x}); },
              [](const Operands& x) { return mm(mm(x[0], x[1]), x[2]); },
              random_operands({{800, 3}, {3, 800}, {800, 2}}));
  expect_lean([](const Operands& x) { return tensordot(x[0], x[1], {1}, {0}); },
              [](const Operands& x) { return mm(expand(x[0], {800, 700}), x[1]); },
              random_operands({{800, 1}, {700, 3}}));
}

TEST(PeakMemory, OfResizingDoesNotGrowAnImageBeforeItShrinksIt) {
  const auto resized = [](const Tensor& x, const Shape& size) {
    return aten("upsample_bilinear2d", {x, size, false});
  };
  expect_lean([&](const Operands& x) { return resized(x[0], {4, 600}); },
              [&](const Operands& x) { return resized(resized(x[0], {600, 600}), {4, 600}); },
              random_operands({{1, 1, 600, 4}}));
}

TEST(PeakMemory, OfBagsHoldsNoCopyOfEachRow) {
  constexpr size_t pieces = 32 << 20;
  const Tensor indices = randint(0, 50, {40000}, {}, Generator(1));
  expect_lean(
      [&](const Operands& x) {
        return embedding_bag(
            x[0], indices, arange(0, 40000, 100),
            {.scale_grad_by_freq = true, .mode = BagMode::sum, .per_sample_weights = x[1]});
      },
      [&](const Operands& x) {
        return sum(view(embedding(x[0], indices, -1, true) * unsqueeze(x[1], 1), {400, 100, 128}),
                   1);
      },
      random_operands({{50, 128}, {40000}}), pieces);
}

TEST(PeakMemory, OfBilinearHoldsNoProductOfTwoOperands) {
  expect_lean([](const Operands& x) { return aten("bilinear", {x[0], x[1], x[2]}); },
              [](const Operands& x) { return einsum("bi,bj,oij->bo", x); },
              random_operands({{3000, 50}, {3000, 48}, {45, 50, 48}}), 24 << 20);

  const NoGradScope no_grad;
  const ExcludeKeys unchecked(Key::schema_check);
  const Operands x = random_operands({{6000, 2}, {6000, 32}, {32, 2, 32}});
  const size_t before = memory_stats().bytes_in_use;
  reset_peak_memory();
  const Tensor y = aten("bilinear", {x[0], x[1], x[2]});
  EXPECT_LE(memory_stats().peak_bytes_in_use - before, 16 << 20);
  EXPECT_THAT(y, IsClose(einsum("bi,bj,oij->bo", x), Tolerance{1e-9, 1e-9}));
}

TEST(PeakMemory, OfDistancesOfAllPairsFollowsTheResult) {
  for (const double p : {1.0, 2.0}) {
    expect_lean([p](const Operands& x) { return aten("pairwise_distance", {x[0], x[1], p}); },
                [p](const Operands& x) { return linalg_vector_norm(x[0] - x[1] + 1e-6, p, -1); },
                random_operands({{100, 1, 128}, {90, 128}}));
  }
  const Tensor x = randn({100, 128}, {}, Generator(1)) * 100;
  EXPECT_THAT(
      aten("pairwise_distance", {unsqueeze(x, 1), x, 2.0, 1e-6, true}),
      IsClose(linalg_vector_norm(unsqueeze(x, 1) - x + 1e-6, 2, -1, true), Tolerance{1e-5, 1e-11}));

  expect_lean([](const Operands& all) { return pdist(all[0]); },
              [](const Operands& all) {
                const Tensor rows = arange(all[0].size(0));
                return masked_select(cdist(all[0], all[0]), unsqueeze(rows, 1) < rows);
              },
              random_operands({{1501, 3}}), 4 << 20);
}

}  // namespace
}  // namespace strata

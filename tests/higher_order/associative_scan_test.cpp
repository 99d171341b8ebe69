#include <strata/runtime.h>

#include "support.h"

namespace strata {
namespace {

using Affine = std::pair<Tensor, Tensor>;
using Pairwise = std::function<Tensor(const Tensor&, const Tensor&)>;

Tensor chain(const Tensor& a, const Tensor& b) { return matmul(a, b); }

Tensor small_matrices(int64_t length) {
  return sin(arange(length * 4, DType::float64) * 1.7).view({length, 2, 2});
}

Tensor folded(const Pairwise& combine, const Tensor& xs) {
  Tensors rows = unbind(xs);
  for (size_t i = 1; i < rows.size(); ++i) {
    rows[i] = combine(rows[i - 1], rows[i]);
  }
  return rows.empty() ? xs.clone() : stack(rows);
}

/// The products of `xs` with `w` between them, and the gradients of their sines.
Tensors joined_by(bool is_plain, const Tensor& xs, const Tensor& w) {
  const auto products = [&](const Tensor& all, const Tensor& between) {
    const Pairwise combine = [&](const Tensor& a, const Tensor& b) {
      return chain(chain(a, between), b);
    };
    return is_plain ? folded(combine, all) : associative_scan(combine, all);
  };
  const auto loss = [&](const Tensor& a, const Tensor& b) { return sum(sin(products(a, b))); };
  const auto [of_xs, of_w] = grad<0, 1>(loss)(xs, w);
  return {products(xs, w), of_xs, of_w};
}

void expect_like_a_fold(const Tensors& actual, const Tensor& xs, const Tensor& w) {
  const Tensors expected = joined_by(true, xs, w);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_THAT(actual[i], IsClose(expected[i])) << "result " << i << " of " << xs.size(0);
  }
}

TEST(AssociativeScan, MatchesAFoldOfAnyLengthInValueAndGradient) {
  const Tensor w = small_matrices(2)[1];
  for (const int64_t length : {0, 1, 2, 3, 6, 7, 8, 13}) {
    const Tensor xs = small_matrices(length);
    expect_like_a_fold(joined_by(false, xs, w), xs, w);
    EXPECT_FALSE(associative_scan(chain, xs).shares_storage(xs));
  }
}

TEST(AssociativeScan, TakesTreesAlongAnyDimInEitherDirection) {
  const auto compose = [](const Affine& f, const Affine& g) {
    return std::tuple(f.first * g.first, (g.first * f.second) + g.second);
  };
  const Affine steps(tensor({{2, 3, 4}}), tensor({{1.0, 0.0, 5.0}, {0.0, 1.0, 0.0}}));
  EXPECT_THAT(associative_scan(compose, steps, {.dim = -1}),
              ::testing::Pair(HasValues({{2, 6, 24}}), HasValues({{1, 3, 17}, {0, 1, 4}})));
  EXPECT_THAT(associative_scan(compose, steps, {.dim = 1, .reverse = true}),
              ::testing::Pair(HasValues({{24, 12, 4}}), HasValues({{31, 15, 5}, {2, 1, 0}})));
}

TEST(AssociativeScan, MakesLogarithmicallyManyCallsOnLinearlyManyPairs) {
  struct Products final : Mode {
    Values handle(const Op& op, Arguments args) override {
      if (op.name() == "aten::mul" && args[0].as<Tensor>().has_data()) {
        ++calls;
        pairs += args[0].as<Tensor>().numel();
      }
      return op.call(args);
    }
    int64_t calls = 0;
    int64_t pairs = 0;
  } seen;
  const Tensor xs = ones({1024}).requires_grad_();
  const ModeScope scope(seen);
  const Tensor ys = associative_scan(std::multiplies(), xs);
  EXPECT_EQ(seen.calls, 19);
  EXPECT_EQ(seen.pairs, 2036);
  EXPECT_THAT(gradients(sum(ys), {xs})[0], IsClose(1024 - arange(1024.0)));
  EXPECT_LE(seen.calls, 4 * 19);
  EXPECT_LE(seen.pairs, 4 * 2036);
}

TEST(AssociativeScan, OneSymbolicGraphServesEveryLengthWithItsGradient) {
  const Tensor w = small_matrices(2)[1];
  const auto all = [](const Tensor& xs, const Tensor& b) { return joined_by(false, xs, b); };
  const auto traced = trace({.symbolic = true}, all, small_matrices(5), w);
  for (const int64_t length : {2, 3, 6, 11}) {
    const Tensor xs = small_matrices(length);
    expect_like_a_fold(traced(xs, w), xs, w);
  }
  const auto products = [](const Tensor& xs) { return associative_scan(chain, xs); };
  const auto forward = trace({.symbolic = true}, products, small_matrices(5));
  EXPECT_EQ(forward.nodes().size(), 3);
  for (const int64_t length : {0, 1, 9}) {
    EXPECT_THAT(forward(small_matrices(length)), IsClose(folded(chain, small_matrices(length))));
  }
}

TEST(AssociativeScan, CountsATieOnce) {
  const auto slopes = grad([](const Tensor& xs) {
    return sum(
        associative_scan([](const Tensor& a, const Tensor& b) { return maximum(a, b); }, xs));
  });
  const Tensor eager = slopes(ones({7}));
  EXPECT_THAT(sum(eager), HasValues(7));
  EXPECT_THAT(trace({.symbolic = true}, slopes, ones({4}))(ones({7})), IsClose(eager));
}

TEST(AssociativeScan, VmapBatchesOnlyWhatDependsOnTheExample) {
  const auto states = [](const Tensor& decay, const Tensor& input) {
    const auto compose = [](const Affine& f, const Affine& g) {
      return Affine(f.first * g.first, (g.first * f.second) + g.second);
    };
    return associative_scan(compose, Affine(decay, input));
  };
  const Tensor one = tensor({2.0, 2.0, 2.0});
  const Tensor two = tensor({{1.0, 1.0, 1.0}, {0.0, 3.0, 0.0}});
  EXPECT_THAT(vmap(states, {.in_dims = {none, 0}, .out_dims = {none, 0}})(one, two),
              ::testing::Pair(HasValues({2, 4, 8}), HasValues({{1, 3, 7}, {0, 3, 6}})));
  EXPECT_THAT(vmap(states, {.in_dims = {0, none}})(two, one).second,
              HasValues({{2, 4, 6}, {2, 8, 2}}));
}

TEST(AssociativeScan, TakesFunctionsThatReadData) {
  const Pairwise on_the_host = [](const Tensor& a, const Tensor& b) {
    return a.item<double>() > b.item<double>() ? a : b;
  };
  const Pairwise as_a_number = [](const Tensor& a, const Tensor& b) {
    return where(a > b.item(), a, b);
  };
  for (const Pairwise& larger : {on_the_host, as_a_number}) {
    const Tensor xs = tensor({1.0, 3.0, 2.0, 5.0, 4.0}).requires_grad_();
    const Tensor ys = associative_scan(larger, xs);
    EXPECT_THAT(ys, HasValues({1, 3, 3, 5, 5}));
    EXPECT_THAT(gradients(sum(ys), {xs})[0], HasValues({1, 2, 0, 2, 0}));
    EXPECT_EQ(associative_scan(larger, zeros({0})).numel(), 0);
  }
}

TEST(AssociativeScan, UnderAutocastAGraphWidensRowsThatItsFunctionRefuses) {
  const auto summed = [](const Tensor& xs, const Tensor& w) {
    const auto combine = [&](const Tensor& a, const Tensor& b) {
      return (a + b + w).to(DType::float32);
    };
    return associative_scan(combine, xs);
  };
  const auto narrowed = [&](const Tensor& xs, const Tensor& w) {
    return summed(matmul(xs, xs), w);
  };
  const Tensor w = ones({}, DType::float64);
  const auto traced = trace(summed, eye(2), w);
  const auto traced_narrowed = trace(narrowed, eye(2), w);
  Autocast autocast;
  const ModeScope scope(autocast);
  EXPECT_THAT(traced(eye(2), w), HasValues({{1, 0}, {2, 2}}));
  EXPECT_THROW((void)narrowed(eye(2), w), BodyError);
  EXPECT_THAT(traced_narrowed(eye(2), w), IsClose(tensor({{1.0, 0.0}, {2.0, 2.0}})));
}

TEST(AssociativeScan, RefusesWhatCannotBeCombined) {
  const auto scanning = [](const Pairwise& combine) {
    return [=] { return associative_scan(combine, ones({3, 2})); };
  };
  EXPECT_THAT(scanning([](const Tensor& a, const Tensor& b) { return sum(a + b); }),
              Fails<BodyError>("associative_scan", "a slice of xs is float32[2]", "float32[]"));
  EXPECT_THAT(scanning([](const Tensor& a, const Tensor& b) { return a + rand_like(b); }),
              Fails<BodyError>("random"));
  EXPECT_THAT(scanning([](const Tensor& a, const Tensor& b) { return a.add_(b); }),
              Fails<BodyError>("writes to a slice of xs"));
  const auto first = [](const Affine& a, const Affine& /*b*/) { return a; };
  EXPECT_THAT([&] { return associative_scan(first, Affine(ones({3}), ones({2}))); },
              Fails<ShapeError>("xs[1]", "equally long"));
  EXPECT_THAT([] { return associative_scan(chain, ones({3}), {.dim = 1}); },
              Fails<ShapeError>("no dim 1"));
}

}  // namespace
}  // namespace strata

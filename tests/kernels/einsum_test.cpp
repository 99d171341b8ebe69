#include <strata/dispatch/library.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>

#include <map>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

/// The definition, as a loop over every value of every label. `labels` has the result's last.
Tensor plain_einsum(const std::vector<std::string>& labels, const std::vector<Tensor>& operands) {
  std::map<char, int64_t> sizes;
  for (size_t i = 0; i < operands.size(); ++i) {
    for (int64_t dim = 0; dim < operands[i].dim(); ++dim) {
      sizes[labels[i][dim]] = std::max(sizes[labels[i][dim]], operands[i].size(dim));
    }
  }
  Shape shape;
  for (const char label : labels.back()) {
    shape.push_back(sizes[label]);
  }
  int64_t count = 1;
  for (const auto& [label, size] : sizes) {
    count *= size;
  }
  const Tensor result = zeros(shape);
  for (int64_t n = 0; n < count; ++n) {
    std::map<char, int64_t> at;
    for (int64_t rest = n; const auto& [label, size] : sizes) {
      at[label] = rest % size;
      rest /= size;
    }
    const auto element = [&](const Tensor& x, const std::string& own) -> float& {
      int64_t offset = 0;
      for (int64_t dim = 0; dim < x.dim(); ++dim) {
        offset += at[own[dim]] % x.size(dim) * x.stride(dim);
      }
      return x.data<float>()[offset];
    };
    float product = 1;
    for (size_t i = 0; i < operands.size(); ++i) {
      product *= element(operands[i], labels[i]);
    }
    element(result, labels.back()) += product;
  }
  return result;
}

TEST(Einsum, MatchesTheDefinitionOnRandomEquations) {
  const auto below = [](int64_t bound) { return *randint(0, bound, {}).data<int64_t>(); };
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<std::string> labels(1 + below(4));
    std::vector<Tensor> operands;
    std::string equation;
    for (std::string& own : labels) {
      const char broadcast = static_cast<char>('a' + below(8));
      Shape shape;
      for (int64_t rank = below(5); rank > 0; --rank) {
        own += static_cast<char>('a' + below(4));
        shape.push_back(own.back() == broadcast ? 1 : 2 + (own.back() % 3));
      }
      operands.push_back(small_integers(shape));
      equation += (operands.size() > 1 ? "," : "") + own;
    }
    std::string result;
    for (const char label : {'a', 'b', 'c', 'd'}) {
      if (equation.find(label) != std::string::npos && below(2) == 0) {
        result.insert(below(std::ssize(result) + 1), 1, label);
      }
    }
    labels.push_back(result);
    equation += "->" + result;
    ASSERT_THAT(einsum(equation, operands), IsClose(plain_einsum(labels, operands), exactly))
        << equation;
  }
}

TEST(Einsum, WithoutAnArrowKeepsTheSingleLabelsInOrder) {
  const Tensor x = tensor({{1, 2}, {3, 4}});
  EXPECT_THAT(einsum("ba", {x}), HasValues({{1, 3}, {2, 4}}));
  EXPECT_THAT(einsum("aB", {x}), HasValues({{1, 3}, {2, 4}}));
  EXPECT_THAT(einsum("ii", {x}), HasValues(5));
  EXPECT_THAT(einsum("ij, jk", {x, x}), HasValues({{7, 10}, {15, 22}}));
  EXPECT_THAT(einsum("i...", {x}), HasValues({{1, 3}, {2, 4}}));
}

TEST(Einsum, BroadcastsEllipsesFromTheRight) {
  const Tensor a = small_integers({2, 1, 3, 4});
  const Tensor b = small_integers({5, 4, 2});
  EXPECT_THAT(einsum("...ij,...jk->...ik", {a, b}), IsClose(matmul(a, b)));
  EXPECT_THAT(einsum("...ij,...jk->ik", {a, b}), IsClose(sum(matmul(a, b), {0, 1})));
  EXPECT_THAT(einsum("i...j->j...i", {a}), IsClose(transpose(a, 0, 3)));
  EXPECT_THAT(einsum("i->...i", {ones({2})}), HasValues({1, 1}));
}

TEST(Einsum, SumsEmptyDimensionsToZeroAndTakesIntegers) {
  EXPECT_THAT(einsum("ij,j", {ones({2, 0}), ones({1})}), HasValues({0, 0}));
  EXPECT_THAT(einsum("ij,jk", {ones({1, 0}), ones({0, 2})}), HasValues({{0, 0}}));
  const Tensor x = ones({2, 3}, DType::int32);
  EXPECT_THAT(einsum("ij,ij->i", {x, x}), IsClose(tensor({3, 3}, DType::int32)));
  EXPECT_THAT(einsum("ij,i", {x, select(x, 1, 0)}), IsClose(tensor({2, 2, 2}, DType::int32)));
  EXPECT_THAT(einsum("ij,i->", {x, select(x, 1, 0)}), IsClose(tensor(6)));
}

TEST(Einsum, FollowsAPath) {
  const std::vector x = {small_integers({2, 3}), small_integers({3, 4}), small_integers({4, 2})};
  const auto along = [&](const Dims& path) {
    return get_op("aten::einsum").call({std::string("ij,jk,kl"), x, path})[0].as<Tensor>();
  };
  EXPECT_THAT(along({1, 2, 0, 1}), IsClose(mm(mm(x[0], x[1]), x[2])));
  for (const Dims& path : {Dims{0, 1}, {0, 0, 0, 1}, {0, 1, 0, 2}, {-1, 0, 0, 1}}) {
    EXPECT_THAT([&] { return along(path); }, Fails<ValueError>("'path'"));
  }
}

TEST(Einsum, RejectsEquationsThatDoNotFit) {
  const auto with = [](const std::string& equation, const std::vector<Tensor>& operands) {
    return [=] { return einsum(equation, operands); };
  };
  const Tensor x = ones({2, 3});
  EXPECT_THAT(with("ij,jk", {x}), Fails<ValueError>("for 2 operands"));
  EXPECT_THAT(with("", {}), Fails<ValueError>("'tensors' holds 0"));
  for (const char* equation : {"i1", "i..", "...i...", "ij-", "ij->i->i", "ij->i,j"}) {
    EXPECT_THAT(with(equation, {x}), Fails<ValueError>("only letters")) << equation;
  }
  EXPECT_THAT(with("ij->k", {x}), Fails<ValueError>("label 'k' but no operand"));
  EXPECT_THAT(with("ij->ii", {x}), Fails<ValueError>("more than once"));
  EXPECT_THAT(with("i", {x}), Fails<ShapeError>("subscripts 'i'"));
  EXPECT_THAT(with("ijk...", {x}), Fails<ShapeError>("operand 0 has shape [2, 3]"));
  EXPECT_THAT(with("ii", {x}), Fails<ShapeError>("the sizes 2 and 3"));
  EXPECT_THAT(with("ij,jk", {x, x}), Fails<ShapeError>("label 'j' has size 2 in operand 1"));
}

TEST(Baddbmm, ScalesAndAddsForEachMatrix) {
  const Tensor a = tensor({{{1.0, 2.0}}, {{3.0, 4.0}}});
  const Tensor b = ones({2, 2, 1});
  EXPECT_THAT(baddbmm(tensor({{{1.0}}, {{2.0}}}), a, b, 100, 2), HasValues({{{106}}, {{214}}}));
  EXPECT_THAT(baddbmm(tensor(quiet_nan), a, b, 0), HasValues({{{3}}, {{7}}}));
  EXPECT_THAT([&] { return baddbmm(ones({3}), a, b); }, Fails<ShapeError>("'self' has shape [3]"));
  EXPECT_THAT([&] { return baddbmm(ones({}), a, to(b, DType::float64)); },
              Fails<TypeError>("'batch2' has dtype float64"));
}

}  // namespace
}  // namespace strata

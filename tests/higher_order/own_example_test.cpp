#include <strata/runtime.h>

#include "support.h"

// The rules of an operator run its body on operands that lie otherwise than the traced ones did.
namespace strata {
namespace {

using Unary = std::function<Tensor(const Tensor&)>;

/// Each gives an example of shape [2, 3, 4], or with a size of 1 or 0.
std::map<std::string, Tensor> examples_in_every_layout() {
  const auto counting = [](const Shape& shape) {
    return sin(arange(numel(shape)).to(DType::float32)).view(shape);
  };
  return {{"dense", counting({2, 3, 4})},
          {"permuted", counting({4, 2, 3}).permute({1, 2, 0})},
          {"with gaps", counting({2, 5, 8}).slice(1, 1, 4).slice(2, 0, 8, 2)},
          {"expanded", counting({2, 1, 4}).expand({2, 3, 4})},
          {"thin", counting({2, 3, 4}).slice(2, 1, 2)},
          {"single", counting({1, 1, 1})}};
}

/// Each takes a matrix, and passes views of it to bodies that look at their strides.
std::map<std::string, Unary> functions_with_bodies() {
  const auto flat = [](const Tensor& a) {
    return (a.reshape({-1}) * a.contiguous().view({-1})).sum();
  };
  const auto first = [](const Tensor& a) { return a[0].sum() * 2; };
  auto batched = custom_vmap(flat);
  batched.def_vmap([](SymInt, const BatchFlags& in, const Tensor& a) {
    return std::pair((a * a).flatten(1).sum(1), in[0]);
  });
  return {{"custom_vmap", [=](const Tensor& m) { return batched(m); }},
          {"cond", [=](const Tensor& m) { return cond(m.sum() > 0, flat, first, m); }},
          {"cond on a column",
           [=](const Tensor& m) {
             return cond(m.sum() > 0, first, flat, m.select(1, 0).unsqueeze(1));
           }},
          {"map", [=](const Tensor& m) { return map(flat, m.t()).sum(); }},
          {"scan",
           [=](const Tensor& m) {
             const auto step = [=](const Tensor& carry, const Tensor& row) {
               return std::pair(carry * 0.5 + row, flat(carry));
             };
             return scan(step, m.select(1, 0), m.t()).second.sum();
           }},
          {"checkpoint", [=](const Tensor& m) { return checkpoint(flat, m.t()); }}};
}

TEST(SymbolicTrace, TakesItsOwnExample) {
  for (const auto& [layout, x] : examples_in_every_layout()) {
    for (const auto& [name, f] : functions_with_bodies()) {
      const std::map<std::string, Unary> forms{
          {"plain", [&g = f](const Tensor& t) { return g(t.select(2, 0)); }},
          {"vmap", vmap(f)},
          {"vmap over the last dim", vmap(f, {.in_dims = 2})},
          {"vmap of grad", vmap(grad(f), {.in_dims = 1})}};
      for (const auto& [form, g] : forms) {
        SCOPED_TRACE(fmt::format("{} of {} on a tensor that is {}", form, name, layout));
        EXPECT_NO_THROW(EXPECT_THAT(trace({.symbolic = true}, g, x)(x), IsClose(g(x))));
      }
    }
  }
}

TEST(SymbolicTrace, ABodyDoesNotTakeASizeFromAStrideThatEqualsIt) {
  const auto f = [](const Tensor& m) {
    const SymInt width = m.sym_size(1);
    const auto step = [&](const Tensor& carry, const Tensor& row) {
      return std::pair(carry * width, row.clone());
    };
    return scan(step, m.select(1, 0), m).first;  // Only the first carry has gaps.
  };
  const auto graph = trace({.symbolic = true}, f, ones({2, 3}));
  EXPECT_THAT(graph(ones({2, 3})), HasValues({9, 9}));
  EXPECT_THAT(graph(ones({3, 2})), HasValues({8, 8, 8}));
}

}  // namespace
}  // namespace strata

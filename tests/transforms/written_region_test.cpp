#include <fmt/ranges.h>
#include <strata/runtime.h>

#include "support.h"

// A write to a view is a scatter into its base: by index where the view is a box of the base, and
// otherwise by raw strides.
namespace strata {
namespace {

using ::testing::Contains;
using ::testing::Not;

using ViewOf = Tensor (*)(const Tensor&);

struct WrittenView {
  const char* text;
  ViewOf take;
  /// The calls that put the new elements into the base.
  const char* scatters;
  bool is_box_with_symbols = true;
};

#define VIEW(expression) #expression, [](const Tensor& x) { return (expression); }

constexpr std::array written_views = {
    WrittenView{VIEW(x[1]), "select_scatter"},
    WrittenView{VIEW(x[-1]), "select_scatter"},
    WrittenView{VIEW(x.select(1, -1)), "select_scatter"},
    WrittenView{VIEW(x.slice(1, 0, 2)), "slice_scatter"},
    WrittenView{VIEW(x.slice(0, 1, 2)), "slice_scatter"},
    WrittenView{VIEW(x.slice(0, 1)), "slice_scatter"},
    WrittenView{VIEW(x.slice(2, 0, -1)), "slice_scatter"},
    WrittenView{VIEW(x.slice(2, 1, {}, 2)), "slice_scatter"},
    WrittenView{VIEW(x[1][1][1]), "select_scatter select_scatter select_scatter"},
    WrittenView{VIEW(x[1].slice(1, 1)), "slice_scatter select_scatter"},
    WrittenView{VIEW(x.permute({2, 0, 1}).slice(0, 1)), "slice_scatter"},
    WrittenView{VIEW(x[1].unsqueeze(1)), "select_scatter"},
    WrittenView{VIEW(x[1][0].view({2, -1})), "select_scatter select_scatter", false},
    WrittenView{VIEW(diagonal(x)), "as_strided_scatter", false},
    WrittenView{VIEW(x.view({-1}).slice(0, 3, 11)), "as_strided_scatter", false},
};

#undef VIEW

Tensor counting(const Shape& shape) { return arange(numel(shape), DType::float64).view(shape) + 1; }

/// Squares the elements of a view, and gives the base and the view as they are afterwards.
auto squaring(ViewOf take) {
  return [take](const Tensor& input) {
    const Tensor x = input * 2;
    const Tensor part = take(x);
    part.mul_(part.clone());
    return std::tuple(x + 0, part + 0);
  };
}

std::string scatters_in(const Graph& graph) {
  std::vector<std::string_view> names;
  for (const Node* const node : graph.nodes()) {
    if (node->op() && node->op()->name().ends_with("_scatter")) {
      names.push_back(node->op()->schema().bare_name());
    }
  }
  return fmt::format("{}", fmt::join(names, " "));
}

void expect_same_pair(const std::tuple<Tensor, Tensor>& a, const std::tuple<Tensor, Tensor>& b) {
  EXPECT_THAT(std::get<0>(a), IsClose(std::get<0>(b)));
  EXPECT_THAT(std::get<1>(a), IsClose(std::get<1>(b)));
}

TEST(WrittenRegion, FunctionalizesToIndexingThatOneCanRead) {
  const auto f = [](const Tensor& x) { x[1].add_(1); };
  EXPECT_EQ(to_string(trace(functionalize(f), ones({2, 3}))),
            "graph(arg0: float32[2, 3]):\n"
            "  select: float32[3] = aten::select.int(arg0, 0, 1)\n"
            "  add: float32[3] = aten::add.Scalar(select, 1)\n"
            "  select_scatter: float32[2, 3] = aten::select_scatter(arg0, add, 0, 1)\n"
            "  copy: float32[2, 3] = aten::copy_(arg0, select_scatter)\n"
            "  return ()\n");
}

TEST(WrittenRegion, IsScatteredByIndexIfItIsABox) {
  for (const WrittenView& view : written_views) {
    SCOPED_TRACE(view.text);
    const auto f = squaring(view.take);
    const Tensor x = counting({3, 5, 4});
    const auto graph = trace(functionalize(f), x);
    EXPECT_EQ(scatters_in(graph), view.scatters);
    expect_same_pair(graph(x), f(x));
    expect_same_pair(functionalize(f, {.remove_views = true})(x), f(x));
  }
}

TEST(WrittenRegion, IsFoundInABaseOfAnyOrder) {
  const auto f = squaring([](const Tensor& x) { return x.select(1, 2).slice(0, 1); });
  const Tensor x = counting({4, 3, 5}).permute({1, 2, 0});
  const auto graph = trace(functionalize(f), x);
  EXPECT_EQ(scatters_in(graph), "select_scatter slice_scatter");
  expect_same_pair(graph(x), f(x));
}

TEST(WrittenRegion, NeedsNoGuardOnSymbolicSizes) {
  for (const WrittenView& view : written_views) {
    if (!view.is_box_with_symbols) {
      continue;
    }
    SCOPED_TRACE(view.text);
    const auto f = squaring(view.take);
    const auto plain = trace({.symbolic = true}, f, counting({3, 5, 4}));
    const auto graph = trace({.symbolic = true}, functionalize(f), counting({3, 5, 4}));
    EXPECT_EQ(scatters_in(graph), view.scatters);
    EXPECT_LE(graph.shape_env().guards().size(), plain.shape_env().guards().size());
    expect_same_pair(graph(counting({6, 3, 7})), f(counting({6, 3, 7})));
  }
}

TEST(WrittenRegion, HasTheSameGradientOnTheTapeAndUnderGrad) {
  for (const WrittenView& view : written_views) {
    SCOPED_TRACE(view.text);
    const auto loss = [f = squaring(view.take)](const Tensor& x) {
      const auto [base, part] = f(x);
      return sin(base).sum() + cos(part).sum();
    };
    const Tensor x = (counting({3, 3, 4}) / 36).requires_grad_();
    EXPECT_TRUE(gradcheck(loss, x));
    EXPECT_THAT(grad(loss)(x.detach()), IsClose(gradients(loss(x), {x})[0]));
  }
}

TEST(WrittenRegion, IsDifferentiatedByIndexOnTheTape) {
  const Tensor leaf = ones({2, 3}).requires_grad_();
  const Tensor x = leaf * 1;
  const Tensor column = x.select(1, 0);
  x[1].mul_(5);
  const Tensor loss = x.sum() + column.sum();
  CallNames calls;
  const ModeScope scope(calls);
  EXPECT_THAT(gradients(loss, {leaf})[0], HasValues({{2, 1, 1}, {10, 5, 5}}));
  EXPECT_THAT(calls.names, Contains("aten::select_scatter"));
  EXPECT_THAT(calls.names, Not(Contains("aten::as_strided")));
}

}  // namespace
}  // namespace strata

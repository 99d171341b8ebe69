// A reduction's rule says all that a loop needs to know.
#include <strata/ops/reduction_rule.h>
#include <strata/runtime.h>

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "support.h"

namespace strata {
namespace {

/// What the rule makes of a vector, by pointwise calls on one element at a time.
std::vector<Tensor> follow_rule(const ReductionRule& rule, const Tensor& x) {
  const DType element = rule.element_dtype(x.dtype(), std::nullopt);
  const DType accumulator = rule.accumulator(element);
  Tensor total = full({}, identity_of(rule.combine, element), accumulator);
  int64_t index = 0;
  for (int64_t i = 0; i < x.numel(); ++i) {
    const Tensor before = total;
    const Tensor next = to(to(select(x, 0, i), element), accumulator);
    switch (rule.combine) {
      case Combine::add: total = total + next; break;
      case Combine::multiply: total = total * next; break;
      case Combine::max: total = maximum(total, next); break;
      case Combine::min: total = minimum(total, next); break;
    }
    index = ((total != before) & ~isnan(before)).item<bool>() ? i : index;
  }
  const DType dtype =
      rule.value_dtype != nullptr ? rule.value_dtype(x.dtype(), std::nullopt) : element;
  const Tensor value = to(rule.finish == Finish::mean ? total / x.numel() : total, dtype);
  if (rule.finish == Finish::value_and_index) {
    return {value, full({}, index)};
  }
  return {rule.finish == Finish::index ? full({}, index) : value};
}

void expect_rule_is_followed(const Op& op, const ReductionRule& rule, const Tensor& x) {
  SCOPED_TRACE(fmt::format("{} of {}", op, x.spec()));
  Values args = {x};
  if (op.schema().find_argument("dim")) {
    args.push_back(op.schema().arguments[1].type.is_list ? Value(Dims{0}) : Value(0));
  }
  const Values results = op.call(args);
  const std::vector<Tensor> expected = follow_rule(rule, x);
  ASSERT_EQ(results.size(), expected.size());
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_EQ(results[i].as<Tensor>().dtype(), expected[i].dtype());
    EXPECT_THAT(results[i].as<Tensor>(), IsClose(expected[i]));
  }
}

TEST(ReductionRule, TellsWhatEachReductionGives) {
  const Tensor numbers = tensor({2, -3, 7, 7, -3, 1});
  const std::vector<Tensor> vectors = {
      to(numbers, DType::float32), to(numbers, DType::int8), to(numbers > 0, DType::uint8),
      numbers > 0, tensor({1.0, std::numeric_limits<double>::quiet_NaN(), 5.0}),
      // Totals that leave the range of the elements, and come back.
      tensor({60000, 60000, -60000}, DType::float16),
      tensor({1e30, 1e30, 1e-30, 1e-30}, DType::float32), zeros({0}), zeros({0}, DType::boolean)};
  std::vector<std::string> described;
  for (const Op& op : all_ops()) {
    const ReductionRule* const rule = reduction_rule(op);
    if (rule == nullptr) {
      continue;
    }
    described.push_back(op.full_name());
    for (const Tensor& x : vectors) {
      const bool is_refused = (rule->needs_elements && x.numel() == 0) ||
                              (rule->finish == Finish::mean && !is_floating(x.dtype()));
      if (!is_refused) {
        expect_rule_is_followed(op, *rule, x);
      }
    }
  }
  EXPECT_THAT(described,
              ::testing::IsSupersetOf({"aten::sum", "aten::mean.dim", "aten::prod.dim_int",
                                       "aten::amin", "aten::max.dim", "aten::argmax",
                                       "aten::all.dims", "aten::any.dims"}));
}

TEST(ReductionRule, OwnsTheAccumulationDtype) {
  const auto accumulator = [](std::string_view name, DType element) {
    return reduction_rule(get_op(name))->accumulator(element);
  };
  EXPECT_EQ(accumulator("aten::sum", DType::bfloat16), DType::float32);
  EXPECT_EQ(accumulator("aten::sum", DType::int8), DType::int64);
  EXPECT_EQ(accumulator("aten::prod", DType::float32), DType::float64);
  EXPECT_EQ(accumulator("aten::amax", DType::float16), DType::float16);
  EXPECT_EQ(reduction_rule(get_op("aten::var.correction")), nullptr);
}

TEST(ReductionRule, CompositesLeaveHalfTypesToTheirPrimitives) {
  const auto has_cast = [](const Graph& graph) {
    return fmt::format("{}", graph).find("float32") != std::string::npos;
  };
  const Tensor x = ones({3, 2}, DType::bfloat16);
  EXPECT_FALSE(has_cast(trace([](const Tensor& a) { return cdist(a, a); }, x)));
  EXPECT_FALSE(has_cast(trace(
      [](const Tensor& a) { return embedding_dense_backward(a, tensor({0, 1, 0}), 2, -1, false); },
      x)));
  EXPECT_TRUE(has_cast(trace([](const Tensor& a) { return logsumexp(a, 0); }, x)));
}

TEST(ReductionRule, TheGradientOfAHalfDistanceDoesNotDependOnItsRounding) {
  // The difference, 257, is rounded to 256.
  const Tensor x = tensor({{258.0, 0.0}}, DType::bfloat16).requires_grad_();
  const Tensor y = tensor({{1.0, 3.0}}, DType::bfloat16);
  sum(cdist(x, y, std::numeric_limits<double>::infinity())).backward();
  EXPECT_THAT(x.grad(), IsClose(tensor({{1.0, 0.0}}, DType::bfloat16)));
}

}  // namespace
}  // namespace strata

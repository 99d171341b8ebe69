// Half types reach the primitives as they are, and come out as if they had been cast to float32.
#include <strata/autograd/autograd.h>
#include <strata/kernels/attention.h>
#include <strata/kernels/losses.h>
#include <strata/kernels/normalization.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/softmax.h>
#include <strata/modes/trace.h>
#include <strata/nn/attention.h>

#include <functional>

#include "kernels/numeric_helpers.h"

namespace strata {
namespace {

using ::testing::IsEmpty;
using ::testing::SizeIs;

class HalfPrecision : public ::testing::TestWithParam<DType> {
 protected:
  using Operands = std::vector<Tensor>;
  using Function = std::function<Tensor(const Operands&)>;

  /// Far from 0, so that a gradient which starts from a rounded result cancels badly.
  static Tensor drawn(const Shape& shape) { return to(randn(shape) + 3, GetParam()); }

  static Operands leaves(Operands x, DType dtype) {
    for (Tensor& each : x) {
      each = detach(to(each, dtype)).requires_grad_();
    }
    return x;
  }

  /// The gradient of each operand, and then the result.
  static Operands both_passes(const Function& f, const Operands& x, const Tensor& grad) {
    manual_seed(1);
    const Tensor out = f(x);
    Operands all = gradients(out, x, grad);
    all.push_back(out);
    return all;
  }

  static void expect_as_in_float32(const Function& f, const Operands& x) {
    const Tensor out = f(x);
    const Tensor grad = to(randn(out.sym_sizes()), out.dtype());
    const Operands actual = both_passes(f, leaves(x, GetParam()), grad);
    const Operands wide = both_passes(f, leaves(x, DType::float32), to(grad, DType::float32));
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_THAT(actual[i], IsClose(to(wide[i], actual[i].dtype()))) << "tensor " << i;
    }
  }

  /// Of the forward and the backward pass.
  static Graph traced(const Function& f, const Operands& x) {
    const auto passes = [&](const Operands& given, const Tensor& grad) {
      const Operands inputs = leaves(given, GetParam());
      return gradients(f(inputs), inputs, grad);
    };
    return trace(passes, x, ones_like(f(x)));
  }

  static void expect_no_widening(const Graph& graph) {
    for (Node* const cast : graph.calls_of("aten::_to_copy")) {
      EXPECT_EQ(Port(*cast).spec()->dtype, GetParam()) << graph;
    }
  }

  static void expect_native(const Function& f, const Operands& x) {
    expect_as_in_float32(f, x);
    expect_no_widening(traced(f, x));
  }

  static void expect_native_attention(const Function& f, const Operands& x, double dropout_p) {
    expect_native(f, x);
    const Graph graph = traced(f, x);
    const std::vector<Node*> calls =
        graph.calls_of(dropout_p == 0 ? "strata::attention" : "strata::dropout_attention");
    ASSERT_THAT(calls, SizeIs(1));
    EXPECT_EQ(Port(*calls[0]).spec()->dtype, GetParam());
    EXPECT_THAT(graph.calls_of("strata::attention_recompute_backward"), SizeIs(1));
    EXPECT_THAT(graph.calls_of("aten::bmm"), IsEmpty());
  }
};

TEST_P(HalfPrecision, AttentionAddsNoCasts) {
  const Operands x = {drawn({2, 4, 5, 8}), drawn({2, 4, 70, 8}), drawn({2, 4, 70, 3})};
  for (const double p : {0.0, 0.25}) {
    SCOPED_TRACE(p);
    for (const Tensor& mask : {Tensor(), rand({5, 70}) < 0.5, randn({70}), drawn({4, 1, 70})}) {
      expect_native_attention(
          [&](const Operands& a) {
            const bool follows = mask.defined() && is_half_precision(mask.dtype());
            return scaled_dot_product_attention(a[0], a[1], a[2],
                                                follows ? to(mask, a[0].dtype()) : mask, p);
          },
          x, p);
    }
    expect_native_attention(
        [&](const Operands& a) {
          return scaled_dot_product_attention(a[0], a[1], a[2], {}, p, true);
        },
        x, p);
    expect_native_attention(
        [&](const Operands& a) { return scaled_dot_product_attention(a[0], a[1], a[2], a[3], p); },
        {x[0], x[1], x[2], drawn({5, 70})}, p);
  }
}

TEST_P(HalfPrecision, AttentionSumsOverSharedHeadsBeforeItRounds) {
  for (const double p : {0.0, 0.25}) {
    for (const int64_t heads : {1, 2}) {
      expect_native_attention(
          [&](const Operands& a) {
            return scaled_dot_product_attention(a[0], a[1], a[2], {}, p, true, std::nullopt, true);
          },
          {drawn({2, 6, 5, 8}), drawn({2, heads, 5, 8}), drawn({2, heads, 5, 3})}, p);
    }
  }
}

TEST_P(HalfPrecision, AttentionRoundsTheGradientOfARepeatedOperandOnce) {
  const auto attend = [](const Operands& a) {
    return scaled_dot_product_attention(a[0], a[1], a[2], {}, 0, false, std::nullopt, true);
  };
  expect_as_in_float32(attend, {drawn({1, 2, 5, 8}), drawn({9, 2, 5, 8}), drawn({9, 2, 5, 3})});
  expect_as_in_float32(attend, {drawn({6, 5, 8}), drawn({2, 5, 8}), drawn({3, 5, 3})});
}

TEST_P(HalfPrecision, AttentionGivesZerosForAQueryThatSeesNoKey) {
  const Operands x = leaves({drawn({2, 3}), drawn({4, 3}), drawn({4, 1})}, GetParam());
  for (const double p : {0.0, 0.5}) {
    const Tensor mask = tensor({{0}, {1}}, DType::boolean);
    const Tensor out = scaled_dot_product_attention(x[0], x[1], x[2], mask, p);
    EXPECT_THAT(out[0], HasValues({0}));
    EXPECT_THAT(gradients(sum(out), x)[0][0], HasValues({0, 0, 0}));
  }
}

TEST_P(HalfPrecision, MultiheadAttentionAddsNoCasts) {
  nn::MultiheadAttention layer(8, 2, {.dropout = 0.25});
  layer.to(GetParam());
  const Tensor padding = rand({2, 5}) < 0.25;
  for (const bool need_weights : {false, true}) {
    const auto attend = [&](const Operands& a) {
      return std::get<0>(
          layer(a[0], a[0], a[0], {.key_padding_mask = padding, .need_weights = need_weights}));
    };
    expect_no_widening(traced(attend, {drawn({5, 2, 8})}));
  }
}

TEST_P(HalfPrecision, NormalizationAddsNoCasts) {
  const Operands x = {drawn({40, 6, 6}), drawn({6}), drawn({6})};
  expect_native([](const Operands& a) { return layer_norm(a[0], {6}, a[1], a[2]); }, x);
  expect_native([](const Operands& a) { return group_norm(a[0], 2, a[1], a[2]); }, x);
  expect_native([](const Operands& a) { return rms_norm(a[0], {6}, a[1]); }, {x[0], x[1]});
}

TEST_P(HalfPrecision, SoftmaxIntoFloat32AddsNoCasts) {
  const Operands x = {drawn({3, 40})};
  EXPECT_EQ(softmax(x[0], 1, DType::float32).dtype(), DType::float32);
  expect_native([](const Operands& a) { return softmax(a[0], 1, DType::float32); }, x);
  expect_native([](const Operands& a) { return log_softmax(a[0], 0, DType::float32); }, x);
}

TEST_P(HalfPrecision, CrossEntropyMakesNoCopyOfTheLogits) {
  const Operands x = {drawn({3, 40})};
  const auto loss = [](const Operands& a) { return cross_entropy_loss(a[0], tensor({0, 7, 39})); };
  expect_as_in_float32(loss, x);
  const Graph graph = traced(loss, x);
  for (Node* const cast : graph.calls_of("aten::_to_copy")) {
    EXPECT_EQ(Port(*cast).spec()->dim(), 0) << graph;
  }
}

TEST_P(HalfPrecision, ScalingByAConstantAddsNoCasts) {
  for (const char* const name : {"aten::deg2rad", "aten::rad2deg"}) {
    const TypedOp<Tensor(const Tensor&)> scale(get_op(name));
    expect_native([&](const Operands& a) { return scale(a[0]); }, {drawn({50})});
  }
}

INSTANTIATE_TEST_SUITE_P(, HalfPrecision, ::testing::Values(DType::float16, DType::bfloat16),
                         [](const auto& each) { return fmt::format("{}", each.param); });

}  // namespace
}  // namespace strata

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <strata/autograd/gradcheck.h>
#include <strata/dispatch/op.h>
#include <strata/kernels/activations.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/views.h>
#include <strata/testing/matchers.h>

#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "kernels/instruction_sets.h"

namespace strata {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using enum DType;

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr Tolerance exactly{};

/// The same elements with a gap after each, so that a loop must gather them.
Tensor with_gaps(const Tensor& x) {
  Shape strides = contiguous_strides(x.sym_sizes());
  for (SymInt& stride : strides) {
    stride *= 2;
  }
  return copy_(empty_strided(x.sym_sizes(), strides, x.dtype()), x);
}

/// `f` of each pair of elements, worked out one at a time.
Tensor reference(const Tensor& a, const Tensor& b, DType dtype, double (*f)(double, double)) {
  const Shape shape = broadcast_shapes(a.sym_sizes(), b.sym_sizes());
  const std::vector<double> left = a.expand(shape).to_vector<double>();
  const std::vector<double> right = b.expand(shape).to_vector<double>();
  Tensor result = empty(shape, dtype);
  visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    T* const out = result.data<T>();
    for (size_t i = 0; i != left.size(); ++i) {
      out[i] = convert_element<T>(f(left[i], right[i]));
    }
  });
  return result;
}

Tensor difference(const Tensor& a, const Tensor& b, DType dtype) {
  return reference(a, b, dtype, [](double x, double y) { return x - y; });
}

TEST(Pointwise, MatchesAPlainLoopAcrossVectorBlockAndThreadSizes) {
  on_each_instruction_set([] {
    for (const DType dtype : {float32, float64, float16, bfloat16, int8, int32, int64}) {
      for (const int size : {0, 1, 7, 16, 17, 1023, 1025, 33001}) {
        const Tensor a = randint(-100, 100, {size}, dtype);
        const Tensor b = randint(-100, 100, {size}, dtype);
        EXPECT_THAT(a - b, IsClose(difference(a, b, dtype), exactly));
        EXPECT_THAT(a <= b, IsClose(reference(a, b, boolean, [](double x, double y) {
                      return x <= y ? 1.0 : 0.0;
                    })));
      }
    }
  });
}

TEST(Pointwise, MatchesAPlainLoopInOddLayouts) {
  for (const auto& [rows, columns] :
       {std::pair{3, 5}, {700, 3}, {3, 700}, {37, 1100}, {130, 127}}) {
    for (const DType dtype : {float32, int16}) {
      const auto draw = [&](const Shape& shape) { return randint(-99, 99, shape, dtype); };
      for (const Tensor& b :
           {draw({columns}), draw({rows, 1}), draw({}), draw({columns, rows}).t(),
            with_gaps(draw({rows, columns})), draw({rows, columns + 3}).narrow(1, 2, columns)}) {
        SCOPED_TRACE(to_string(b.spec()));
        const Tensor a = randint(-99, 99, {rows, columns}, float32);
        const Tensor expected = difference(a, b, float32);
        EXPECT_THAT(a - b, IsClose(expected, exactly));
        EXPECT_THAT(sub_(with_gaps(a), b), IsClose(expected, exactly));
        EXPECT_THAT(sub_out(empty({columns, rows}).t(), a, b), IsClose(expected, exactly));
      }
    }
  }
}

RC_GTEST_PROP(Pointwise, MatchesAPlainLoopInAnyOrderOfDimensions, ()) {
  const auto any = [](const auto& generator) { return *rc::gen::resize(100, generator); };
  const Shape shape = {any(rc::gen::element(1, 2, 3)), any(rc::gen::element(1, 5, 37)),
                       any(rc::gen::element(1, 3, 40)), any(rc::gen::element(1, 2, 33))};
  const auto draw = [&](DType dtype, bool may_broadcast) {
    Shape sizes = shape;
    Dims order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    for (size_t d = 0; d != sizes.size(); ++d) {
      sizes[d] = may_broadcast && any(rc::gen::inRange(0, 4)) == 0 ? 1 : sizes[d];
      std::swap(order[d], order[any(rc::gen::inRange<size_t>(0, d + 1))]);
    }
    Shape strides = dense_strides(sizes, order);
    const int gap = any(rc::gen::element(1, 1, 2));
    for (SymInt& stride : strides) {
      stride *= gap;
    }
    const Tensor values = randint(-50, 50, sizes, int64);
    Tensor x = copy_(empty_strided(sizes, strides, dtype), values);
    RC_ASSERT(x.to_vector<int64_t>() == values.to_vector<int64_t>());
    return x;
  };
  const Tensor a = draw(float32, false);
  const Tensor b = draw(any(rc::gen::element(float32, int8)), true);
  const std::vector<float> expected = difference(a, b, float32).to_vector<float>();
  RC_ASSERT((a - b).to_vector<float>() == expected);
  const Tensor out = draw(any(rc::gen::element(float32, bfloat16)), false);
  RC_ASSERT(sub_out(out, a, b).to_vector<float>() == expected);
}

RC_GTEST_PROP(Pointwise, OneBlockAgreesWithTheShapeRuleAndWithGatheredTiles, ()) {
  const Op op = get_op(*rc::gen::element<std::string>(
      "aten::add.Tensor", "aten::add_.Tensor", "aten::sub.out", "aten::mul.Scalar", "aten::tanh",
      "aten::relu_", "aten::gelu", "aten::lerp_.Scalar", "aten::addcdiv_", "aten::ge_.Tensor",
      "aten::lt.Scalar", "aten::clamp", "aten::pow.Tensor_Scalar", "aten::maximum"));
  const DType dtype = *rc::gen::element(float32, float64);
  Shape shape(*rc::gen::inRange<size_t>(0, 4));
  for (SymInt& size : shape) {
    size = *rc::gen::element(1, 2, 3, 8, 19);
  }
  Shape strides = contiguous_strides(shape);
  if (!shape.empty() && shape[0] == 1) {
    strides[0] += *rc::gen::element(0, 5);
  }
  const Generator generator(*rc::gen::arbitrary<uint64_t>());
  const size_t short_operand = *rc::gen::inRange<size_t>(0, 3);
  Values plain;
  for (const Parameter& parameter : op.schema().arguments) {
    if (parameter.type.holds_tensors()) {
      // One operand may lack leading dimensions, unless it is written to.
      const bool is_short = plain.size() == short_operand && !parameter.is_written();
      const size_t skipped = is_short ? *rc::gen::inRange<size_t>(0, shape.size() + 1) : 0;
      const Tensor operand = empty_strided({shape.begin() + skipped, shape.end()},
                                           {strides.begin() + skipped, strides.end()}, dtype);
      normal_(operand, 0, 1, generator);
      const bool is_expanded = is_short && skipped == shape.size() && *rc::gen::arbitrary<bool>();
      plain.emplace_back(is_expanded ? operand.expand(shape) : operand);
    } else if (parameter.type.base == Type::Base::scalar) {
      plain.emplace_back(*rc::gen::element(2.0, 0.3, -1.0));
    } else {
      plain.push_back(*parameter.default_value);
    }
  }
  const Tensor gathered = op.call(map_tensors(plain, with_gaps))[0].as<Tensor>();
  ShapeContext context(op);
  const auto by_rule = std::get<TensorSpec>(op.result_specs(context, plain)[0]);
  const Tensor result = op.call(plain)[0].as<Tensor>();
  RC_ASSERT(identical(result.spec(), by_rule));
  RC_ASSERT(describe_difference(result, gathered, exactly).value_or("").empty());
}

TEST(Pointwise, ARepeatedOperandIsReadBeforeItIsOverwritten) {
  const Tensor rows = tensor({{1.0, 2.0}, {3.0, 4.0}});
  EXPECT_THAT(rows.add_(rows[0]).flatten(), HasValues({2, 4, 4, 6}));
  EXPECT_THAT(rows.mul_(rows[0][0]).flatten(), HasValues({4, 8, 8, 12}));
  EXPECT_THROW(sub_out(rows, ones({2}), ones({2})), ShapeError);
}

TEST(Pointwise, ResultFollowsTheOperandsOrderInMemory) {
  const Tensor image = empty({2, 3, 4, 5}, {}, MemoryFormat::channels_last).zero_();
  EXPECT_EQ((ones({3, 1, 1}) + image).strides(), image.strides());
  EXPECT_EQ(exp(ones({3, 4}).t()).strides(), (Dims{1, 4}));
  EXPECT_EQ((ones({4, 3}) * ones({3, 4}).t()).strides(), (Dims{3, 1}));
}

TEST(Pointwise, FunctionsAreWithinAFewUlpOverTheWholeRange) {
  std::vector<double> points = {0.0,   -0.0, inf,  -inf, not_a_number, 1e-44, 1e-320, 3e38,
                                1e308, 88.7, 88.8, -103, 709.7,        710,   -744};
  for (int step = -400; step != 70; ++step) {
    points.insert(points.end(), {std::pow(1.1, step), -std::pow(1.1, step)});
  }
  const std::vector<std::pair<const char*, double (*)(double, double)>> functions = {
      {"aten::exp", [](double x, double) { return std::exp(x); }},
      {"aten::log", [](double x, double) { return std::log(x); }},
      {"aten::tanh", [](double x, double) { return std::tanh(x); }},
      {"aten::erf", [](double x, double) { return std::erf(x); }},
      {"aten::sin", [](double x, double) { return std::sin(x); }},
      {"aten::cos", [](double x, double) { return std::cos(x); }},
      {"aten::rsqrt", [](double x, double) { return 1 / std::sqrt(x); }},
      {"aten::sigmoid",
       [](double x, double) { return std::exp(std::min(x, 0.0)) / (1 + std::exp(-std::abs(x))); }}};
  on_each_instruction_set([&] {
    for (const auto& [dtype, tolerance] : {std::pair{float32, Tolerance{0x1p-21, 0x1p-149}},
                                           {float64, Tolerance{0x1p-50, 0x1p-1074}}}) {
      const Tensor x = tensor(points, dtype);
      for (const auto& [name, f] : functions) {
        EXPECT_THAT(get_op(name).call({x})[0].as<Tensor>(),
                    IsClose(reference(x, x, dtype, f), tolerance))
            << name;
      }
      const auto exact_gelu = [](double v, double) {
        return v * (std::erfc(-v / std::numbers::sqrt2) / 2);
      };
      EXPECT_THAT(gelu(x), IsClose(reference(x, x, dtype, exact_gelu),
                                   Tolerance{tolerance.relative, tolerance.relative}));
      const Tensor minus_zero = tensor(-0.0, dtype);
      EXPECT_TRUE(std::signbit(tanh(minus_zero).item<double>()));
      EXPECT_TRUE(std::signbit(erf(minus_zero).item<double>()));
    }
  });
}

TEST(Pointwise, NaNIsUnorderedAndSpreads) {
  on_each_instruction_set([] {
    const Tensor a = tensor({not_a_number, 1.0, -inf});
    const Tensor b = tensor({2.0, not_a_number, -inf});
    EXPECT_THAT(a != b, HasValues({true, true, false}));
    EXPECT_THAT(a >= b, HasValues({false, false, true}));
    EXPECT_THAT(maximum(a, b), HasValues({not_a_number, not_a_number, -inf}));
    EXPECT_THAT(relu(a), HasValues({not_a_number, 1.0, 0.0}));
    EXPECT_THAT(clamp(a, std::nullopt, 0), HasValues({not_a_number, 0.0, -inf}));
    EXPECT_THAT(sign(a), HasValues({0, 1, -1}));
    EXPECT_THAT(isinf(a), HasValues({false, false, true}));
  });
}

TEST(Pointwise, OperandsAreRoundedToThePromotedDType) {
  EXPECT_THAT(tensor({0.1}, float16) == 0.1, HasValues({true}));
  EXPECT_THAT(tensor({0x1p-10}, float16) * 0x1p20, IsClose(tensor({1024}, float16)));
  EXPECT_THAT(tensor({200}, uint8) + tensor(100), IsClose(tensor({44}, uint8)));
  EXPECT_THAT(tensor({200}, uint8) + tensor({100}, int8), IsClose(tensor({300}, int16)));
  EXPECT_THAT(mul_out(empty({1}, int64), tensor({100}, int8), tensor({2}, int8)), HasValues({-56}));
  EXPECT_THAT(3 / tensor({2}), IsClose(tensor({1.5})));
  EXPECT_THAT(ge_(tensor({0.5, 2.0}), 1), IsClose(tensor({0.0, 1.0})));
  EXPECT_THAT(~tensor({true, false}), IsClose(tensor({false, true})));
}

TEST(Pointwise, IntegersWrapAndNeverTrap) {
  const Tensor lowest = full({1}, INT64_MIN);
  for (const Tensor& same :
       {div(lowest, -1, "trunc"), div(lowest, -1, "floor"), -lowest, abs(lowest), lowest * -1}) {
    EXPECT_THAT(same, IsClose(lowest));
  }
  EXPECT_THAT(pow(tensor({-1, 2, 2}), tensor({-3, -1, 64})), HasValues({-1, 0, 0}));
  const Tensor x = tensor({8, 9});
  EXPECT_THROW(div_(x, tensor({2, 0}), "floor"), ValueError);
  EXPECT_THAT(x, HasValues({8, 9}));
}

TEST(Pointwise, WritesAreRightUnderAnyOverlap) {
  const Tensor x = randint(99, {101}, float32);
  const Tensor shifted = difference(x.slice(0, 1), x.slice(0, 0, 100), float32);
  EXPECT_THAT(x.slice(0, 1) -= x.slice(0, 0, 100), IsClose(shifted));
  const Tensor m = randint(99, {70, 70}, float32);
  for (const Tensor& other : {m.t(), m[0], m}) {
    const Tensor expected = difference(m, other, float32);
    EXPECT_THAT(m -= other, IsClose(expected));
  }
}

TEST(Pointwise, ErrorsNameTheArgument) {
  const Tensor x = ones({2});
  EXPECT_THAT([&] { return addcmul(ones({1}), x, ones({3})); },
              ThrowsMessage<ShapeError>(HasSubstr("'tensor1'")));
  EXPECT_THAT([&] { x += ones({3, 2}); }, ThrowsMessage<ShapeError>(HasSubstr("[3, 2]")));
  EXPECT_THAT([&] { x.expand({3, 2}) *= 2; }, ThrowsMessage<ShapeError>(HasSubstr("clone")));
  EXPECT_THAT([] { tensor({1}) /= 2; }, ThrowsMessage<TypeError>(HasSubstr("int64")));
  EXPECT_THAT([&] { return x - true; }, ThrowsMessage<TypeError>(HasSubstr("'other'")));
  EXPECT_THAT([&] { return x & x; }, ThrowsMessage<TypeError>(HasSubstr("float32")));
  EXPECT_THAT([&] { return where(x, x, x); }, ThrowsMessage<TypeError>(HasSubstr("'condition'")));
  EXPECT_THAT([&] { return gelu(x, "fast"); }, ThrowsMessage<ValueError>(HasSubstr("'fast'")));
  EXPECT_THAT([] { return pow(tensor({2}), -1); },
              ThrowsMessage<ValueError>(HasSubstr("'exponent'")));
  EXPECT_THAT(x, HasValues({1, 1}));
}

std::pair<double, double> domain_of(std::string_view name) {
  if (name.ends_with('_')) {
    name.remove_suffix(1);
  }
  const auto is_any_of = [name](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings,
                               [name](std::string_view end) { return name.ends_with(end); });
  };
  if (is_any_of({"acosh", "arccosh", "zeta"})) {
    return {1.2, 2.5};
  }
  return {0.2, is_any_of({"asin", "arcsin", "acos", "arccos", "atanh", "arctanh", "erfinv", "logit",
                          "ndtri"})
                   ? 0.8
                   : 1.5};
}

Value some_value_of(const Type& type) {
  if (type.accepts(Value::Kind::none)) {
    return {};
  }
  return type.accepts(Value::Kind::integer) ? Value(1) : Value(false);
}

bool mentions(const Op& op, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(
      words, [&](std::string_view word) { return op.name().find(word) != std::string_view::npos; });
}

/// Some take only integers. Others are parts, which are reached through the operators made of them.
bool is_checked_on_reals(const Op& op) {
  return op.has_tag(Tag::pointwise) && !op.has_tag(Tag::non_differentiable) &&
         !mentions(op, {"::bitwise", "::__", "::gcd", "::lcm"}) &&
         !mentions(op, {"gamma_grad", "zeta_grad", "orthogonal_polynomial"}) &&
         !op.schema().find_argument("out") && !op.schema().find_argument("grad_input");
}

TEST(Pointwise, EveryGradientMatchesFiniteDifferencesToSecondOrder) {
  const Generator generator(1);
  int checked = 0;
  for (const Op& op : all_ops()) {
    if (!is_checked_on_reals(op)) {
      continue;
    }
    std::vector<Tensor> inputs;
    for (const Parameter& parameter : op.schema().arguments) {
      if (parameter.name == "mask" || parameter.name == "condition") {
        inputs.push_back(tensor({true, false, true}));
      } else if (parameter.type.holds_tensors()) {
        const Shape shape =
            inputs.empty() ? Shape{2, 3} : Shape(parameter.name == "value" ? 0 : 1, 3);
        const auto [low, high] = domain_of(op.name());
        const DType dtype = op.name() == "aten::_conj_physical" ? complex128 : float64;
        inputs.push_back(uniform_(empty(shape, dtype), low, high, generator));
      }
    }
    const auto f = [&](const std::vector<Tensor>& tensors) {
      Values args;
      auto next = tensors.begin();
      for (const Parameter& parameter : op.schema().arguments) {
        if (parameter.type.holds_tensors()) {
          args.emplace_back(parameter.is_written() ? clone(*next++) : *next++);
        } else if (parameter.type.base == Type::Base::scalar) {
          args.emplace_back(parameter.name == "max" || mentions(op, {"zeta"}) ? 1.2 : 0.7);
        } else {
          args.push_back(parameter.default_value.value_or(some_value_of(parameter.type)));
        }
      }
      return op.call(args)[0].as<Tensor>();
    };
    // These refuse a second derivative by their first argument.
    const bool second_order = !mentions(op, {"::igamma", "gammainc", "zeta"});
    EXPECT_EQ(gradcheck({.second_order = second_order}, f, inputs).failure, "") << op.full_name();
    ++checked;
  }
  EXPECT_GT(checked, 90);
  const auto tanh_form = [](const Tensor& x) { return gelu(x, "tanh"); };
  EXPECT_EQ(gradcheck({.second_order = true}, tanh_form, tensor({-2.0, 0.1, 1.3})).failure, "");
}

TEST(Pointwise, GradientsAreFiniteAtTiesAndZeros) {
  const Tensor x = tensor({0.0, 2.0}).requires_grad_();
  maximum(x, zeros({2})).backward(ones({2}));
  EXPECT_THAT(x.grad(), HasValues({0.5, 1.0}));
  x.set_grad({});
  pow(x, zeros({2})).backward(ones({2}));
  EXPECT_THAT(x.grad(), HasValues({0, 0}));
}

TEST(Copy, ConvertsBetweenAllDTypesAsConvertElementDoes) {
  std::vector<double> values = {0.0, inf, -inf, not_a_number, 65519, 65520,
                                257, 259, 6e-8, 1e39,         1e-50, -0.9};
  for (int i = 0; i != 70; ++i) {
    values.push_back(std::pow(-1.3, i));
  }
  on_each_instruction_set([&] {
    for (const DType from : all_dtypes) {
      const Tensor x = to(tensor(values, float64), from);
      for (const DType dtype : all_dtypes) {
        visit_any_dtype(dtype, [&]<class T>(std::type_identity<T>) {
          const Tensor expected = empty(x.sym_sizes(), dtype);
          const Tensor kept = is_complex(dtype) ? x : real(x);
          std::ranges::copy(kept.to_vector<T>(), expected.data<T>());
          EXPECT_THAT(to(x, dtype), IsClose(expected, exactly)) << to_string(from);
        });
      }
    }
  });
}

TEST(Copy, TransposesElementsOfEverySize) {
  on_each_instruction_set([] {
    for (const DType dtype : {uint8, bfloat16, float32, int64}) {
      for (const Shape& shape : {Shape{2, 67, 45}, Shape{1, 3, 500}, Shape{1, 200, 180}}) {
        const Tensor x = randint(200, shape, dtype).permute({0, 2, 1});
        const Tensor packed = contiguous(x);
        EXPECT_TRUE(packed.is_contiguous());
        EXPECT_THAT(packed, IsClose(x, exactly));
      }
    }
  });
}

TEST(Copy, ReadsTheSourceAsItWasBefore) {
  const Tensor x = tensor({{1, 2}, {3, 4}});
  EXPECT_THAT(copy_(x, x.t()), HasValues({{1, 3}, {2, 4}}));
  EXPECT_THROW(copy_(x[0], x), ShapeError);
}

TEST(Copy, ConversionsReturnTheTensorItselfWhenTheyCan) {
  const Tensor x = ones({2, 3});
  EXPECT_TRUE(to(x, float32).is_same(x));
  EXPECT_TRUE(contiguous(x).is_same(x));
  EXPECT_FALSE(to_copy(x, float32).shares_storage(x));
  EXPECT_EQ(clone(x.t()).strides(), (Dims{1, 3}));
}

TEST(Fill, WritesOnlyTheViewAndRefusesWhatDoesNotFit) {
  const Tensor x = zeros({2, 2}, int8);
  fill_(x.select(1, 0).expand({3, 2}), 7);
  EXPECT_THROW(fill_(x, 300), ValueError);
  EXPECT_THAT(x, HasValues({{7, 0}, {7, 0}}));
}

}  // namespace
}  // namespace strata

#include <strata/runtime.h>
#include <strata/testing/matchers.h>

#include <set>

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

Tensor call_out_form(std::string_view name, std::initializer_list<Value> args) {
  return get_op(name).call(args)[0].as<Tensor>();
}

/// The name, and the types of the arguments before any `*`.
std::string positional_signature(const Op& op) {
  std::string text = op.name();
  for (const Parameter& argument : op.schema().arguments) {
    text += argument.is_keyword_only ? "" : fmt::format(" {}", argument.type);
  }
  return text;
}

TEST(PointwiseOutForms, EveryBuiltinPointwiseOperatorHasOne) {
  std::multiset<std::string> out_forms;
  std::vector<Op> functional;
  for (const Op& op : all_ops()) {
    if (!op.has_tag(Tag::pointwise) ||
        (!op.name().starts_with("aten::") && !op.name().starts_with("strata::"))) {
      continue;
    }
    if (!op.schema().is_mutating()) {
      functional.push_back(op);
    } else if (op.schema().arguments.back().is_keyword_only &&
               op.schema().arguments.back().is_written()) {
      out_forms.insert(positional_signature(op));
    }
  }
  std::vector<std::string> missing;
  for (const Op& op : functional) {
    if (const auto found = out_forms.find(positional_signature(op)); found != out_forms.end()) {
      out_forms.erase(found);
    } else {
      missing.push_back(op.full_name());
    }
  }
  EXPECT_GT(functional.size(), 200);
  EXPECT_THAT(missing, IsEmpty());
  EXPECT_THAT(out_forms, IsEmpty());
}

TEST(PointwiseOutForms, AreSpelledAsInATen) {
  for (const char* const name :
       {"aten::abs.out", "aten::add.out", "aten::add.Scalar_out", "aten::eq.Tensor_out",
        "aten::div.out_mode", "aten::where.self_out", "aten::xlogy.OutTensor", "aten::max.out"}) {
    EXPECT_TRUE(find_op(name)) << name;
  }
  EXPECT_EQ(to_string(get_op("aten::tanh_backward.grad_input").schema()),
            "aten::tanh_backward.grad_input(Tensor grad_output, Tensor output, *, Tensor(a!) "
            "grad_input) -> Tensor(a!)");
}

TEST(PointwiseOutForms, WriteAndReturnTheirDestination) {
  const Tensor x = tensor({-1.5, 2.0});
  const Tensor out = zeros({2}, DType::float64);
  EXPECT_TRUE(call_out_form("aten::relu.out", {x, out}).is_same(out));
  EXPECT_THAT(out, HasValues({0, 2}));
  EXPECT_THAT(call_out_form("aten::lt.Scalar_out", {x, 0, out}), HasValues({1, 0}));
  EXPECT_TRUE(call_out_form("aten::square.out", {x, out}).is_same(out));
  EXPECT_THAT(out, HasValues({2.25, 4.0}));
  EXPECT_THAT(call_out_form("aten::_to_copy.out", {x, false, Value(), zeros({2}, DType::int64)}),
              HasValues({-1, 2}));
}

TEST(PointwiseOutForms, LeaveADestinationAloneWhenTheyRefuse) {
  const Tensor out = tensor({7, 7});
  for (const char* const name : {"aten::sqrt.out", "aten::deg2rad.out"}) {
    EXPECT_THAT([&] { return call_out_form(name, {ones({2}), out}); },
                ThrowsMessage<TypeError>(HasSubstr("'out'")));
    EXPECT_THROW(call_out_form(name, {ones({1}), ones({2})}), ShapeError);
  }
  EXPECT_THROW(call_out_form("aten::fmod.Tensor_out", {tensor({5, 5}), tensor({2, 0}), out}),
               ValueError);
  EXPECT_THAT(out, HasValues({7, 7}));
}

TEST(PointwiseOutForms, OfACompositeAreDifferentiableOverTheirOwnInput) {
  const Tensor x = tensor({3.0}).requires_grad_();
  const Tensor y = x * 2;
  call_out_form("aten::square.out", {y, y}).backward();
  EXPECT_THAT(x.grad(), HasValues({24}));
}

TEST(PointwiseForms, AreFoundByNameOrByOverload) {
  const auto names_of = [](std::string_view name) {
    std::vector<std::string> names;
    for (const PointwiseForm& form : pointwise_forms(name)) {
      names.push_back(form.op().full_name());
    }
    return names;
  };
  EXPECT_THAT(names_of("aten::round.default"),
              ElementsAre("aten::round", "aten::round_", "aten::round.out"));
  EXPECT_EQ(names_of("aten::round").size(), 6);
  EXPECT_THAT([&] { return names_of("aten::square"); },
              ThrowsMessage<DispatchError>(HasSubstr("'aten::square'")));
}

TEST(PointwiseForms, DescribeACallToABackend) {
  const std::vector<PointwiseForm> forms = pointwise_forms("aten::mul.Tensor");
  EXPECT_EQ(forms[0].destination(), std::nullopt);
  EXPECT_EQ(forms[1].destination(), 0);
  EXPECT_EQ(forms[2].destination(), 2);
  EXPECT_EQ(forms[2].inputs(), 2);
  const Values args = {ones({2, 3}, DType::bfloat16).t(), tensor(2.0)};
  const PointwiseSpec call = forms[0].resolve(args);
  EXPECT_EQ(call.working_dtype, DType::bfloat16);
  EXPECT_EQ(to_string(call.result), "bfloat16[3, 2] strides [1, 3]");
  EXPECT_EQ(forms[0].input_dtype(args, 0, call.working_dtype), DType::bfloat16);
  EXPECT_EQ(forms[0].input_dtype(args, 1, call.working_dtype), DType::float32);
}

}  // namespace
}  // namespace strata

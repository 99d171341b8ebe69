// The `out` forms of reductions and scans.
#include <strata/runtime.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support.h"

namespace strata {
namespace {

using TensorList = std::vector<Tensor>;

/// The overload that takes the arguments of `functional`, and then writes each result.
std::optional<Op> writing_overload(const Op& functional) {
  const Schema& pure = functional.schema();
  const auto describe = [](const Parameter& each) {
    return std::tuple(each.name, each.type, each.is_written());
  };
  static const std::vector<Op> known = all_ops();
  for (const Op& op : known) {
    const std::span<const Parameter> arguments = op.schema().arguments;
    if (op.name() == functional.name() &&
        arguments.size() == pure.arguments.size() + pure.results.size() &&
        std::ranges::equal(arguments.first(pure.arguments.size()), pure.arguments, {}, describe,
                           describe) &&
        std::ranges::all_of(arguments.last(pure.results.size()), &Parameter::is_written)) {
      return op;
    }
  }
  return std::nullopt;
}

std::vector<Op> reductions_and_scans() {
  std::vector<Op> found;
  for (const Op& op : all_ops()) {
    if (op.has_tag(Tag::reduction) && !op.schema().is_mutating()) {
      found.push_back(op);
    }
  }
  for (const char* const scan : {"cumsum", "cumprod", "cummax", "cummin", "logcumsumexp"}) {
    found.push_back(get_op(fmt::format("aten::{}", scan)));
  }
  return found;
}

/// A call on the matrix `x`, with 1 or the like for each argument that has no default.
Values reduction_arguments(const Op& op, const Tensor& x) {
  Values args = {x};
  for (const Parameter& parameter : std::span(op.schema().arguments).subspan(1)) {
    if (parameter.default_value) {
      args.push_back(*parameter.default_value);
      continue;
    }
    switch (parameter.type.base) {
      case Type::Base::tensor: args.emplace_back(full({2}, 0.25)); break;
      case Type::Base::floating: args.emplace_back(0.25); break;
      case Type::Base::boolean: args.emplace_back(true); break;
      case Type::Base::string: args.emplace_back("fro"); break;
      case Type::Base::dtype: args.emplace_back(DType::float64); break;
      default: args.push_back(parameter.type.is_list ? Value(Dims{1}) : Value(1));
    }
  }
  return args;
}

TensorList tensors_of(const Values& values) {
  TensorList tensors;
  for_each_tensor(values, [&](const Tensor& x) { tensors.push_back(x); });
  return tensors;
}

/// Calls the `out` form into views that have gaps, and gives what they then hold.
TensorList written_results(const Op& functional, const Tensor& x, const TensorList& models) {
  Values args = reduction_arguments(functional, x);
  TensorList outputs;
  for (const Tensor& model : models) {
    Shape shape = model.sym_sizes();
    shape.push_back(2);
    args.emplace_back(outputs.emplace_back(select(new_zeros(x, shape, model.dtype()), -1, 1)));
  }
  const TensorList results = tensors_of(writing_overload(functional).value().call(args));
  EXPECT_TRUE(std::ranges::equal(results, outputs, &Tensor::is_same));
  return outputs;
}

using WritingCall = std::function<TensorList(const Tensor&)>;

/// Holds every `out` form, as `run` calls it, to its functional form.
void expect_out_forms_agree(
    const std::function<TensorList(const WritingCall&, const Tensor&)>& run) {
  const Tensor x = tensor({{1.0, -2.0, 4.0}, {3.0, 0.0, -5.0}});
  for (const Op& op : reductions_and_scans()) {
    SCOPED_TRACE(op.full_name());
    const TensorList expected = tensors_of(op.call(reduction_arguments(op, x)));
    const TensorList found =
        run([&](const Tensor& input) { return written_results(op, input, expected); }, x);
    ASSERT_EQ(found.size(), expected.size());
    for (size_t i = 0; i < found.size(); ++i) {
      EXPECT_EQ(found[i].dtype(), expected[i].dtype());
      EXPECT_EQ(found[i].sizes(), expected[i].sizes());
      if (found[i].has_data()) {
        EXPECT_THAT(found[i], IsClose(expected[i]));
      }
    }
  }
}

TEST(ReductionOut, NoReductionLacksOne) {
  std::vector<std::string> names;
  for (const Op& op : reductions_and_scans()) {
    names.push_back(op.full_name());
    EXPECT_TRUE(writing_overload(op).has_value()) << op.full_name();
  }
  EXPECT_THAT(names, ::testing::IsSupersetOf({"aten::sum", "aten::var.correction", "aten::nansum",
                                              "aten::count_nonzero", "aten::linalg_norm",
                                              "aten::median.dim", "aten::logsumexp"}));
}

TEST(ReductionOut, HasTheSchemasOfAten) {
  const auto schema = [](std::string_view name) {
    return fmt::format("{}", get_op(name).schema());
  };
  EXPECT_EQ(schema("aten::sum.IntList_out"),
            "aten::sum.IntList_out(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? "
            "dtype=None, Tensor(a!) out) -> Tensor(a!)");
  EXPECT_EQ(schema("aten::max.dim_max"),
            "aten::max.dim_max(Tensor self, int dim, bool keepdim=False, *, Tensor(a!) max, "
            "Tensor(b!) max_values) -> (Tensor(a!) values, Tensor(b!) indices)");
  EXPECT_EQ(schema("aten::argmin.out"),
            "aten::argmin.out(Tensor self, int? dim=None, bool keepdim=False, *, Tensor(a!) out) "
            "-> Tensor(a!)");
}

TEST(ReductionOut, WritesWhatTheFunctionalFormGives) {
  expect_out_forms_agree([](const WritingCall& write, const Tensor& x) { return write(x); });
}

TEST(ReductionOut, PassesSchemaCheck) {
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  expect_out_forms_agree([](const WritingCall& write, const Tensor& x) { return write(x); });
}

TEST(ReductionOut, WorksUnderFunctionalize) {
  expect_out_forms_agree(
      [](const WritingCall& write, const Tensor& x) { return functionalize(write)(x); });
}

TEST(ReductionOut, WorksOnFakes) {
  expect_out_forms_agree([](const WritingCall& write, const Tensor& x) {
    FakeMode fake;
    const ModeScope scope(fake);
    const TensorList results = write(empty(x.sym_sizes()));
    EXPECT_FALSE(results[0].has_data());
    return results;
  });
}

TEST(ReductionOut, SumsInTheDtypeOfTheOutput) {
  const Tensor out = zeros({});
  get_op("aten::sum.out").call({full({4}, 60000, DType::float16), Value(), out});
  EXPECT_EQ(out.item<double>(), 240000);
}

TEST(ReductionOut, RefusesAnotherShapeOrDtypeBeforeItWrites) {
  const Tensor x = ones({2, 3});
  const Tensor values = zeros({2});
  const auto max_into = [&](const Tensor& indices) {
    return [&x, &values, indices] {
      return get_op("aten::max.dim_max").call({x, 1, false, values, indices});
    };
  };
  EXPECT_THAT(max_into(zeros({3}, DType::int64)), Fails<ShapeError>("'max_values'", "shape [3]"));
  EXPECT_THAT(max_into(zeros({2}, DType::int8)), Fails<TypeError>("'max_values' has dtype int8"));
  EXPECT_THAT(values, IsClose(zeros({2})));
  EXPECT_THAT([&] { return get_op("aten::sum.out").call({x, Value(), zeros({}, DType::int64)}); },
              Fails<TypeError>("float32", "'out' of dtype int64"));
}

TEST(ReductionOut, MayOverwriteItsInputAndKeepsTheGradient) {
  const Tensor x = tensor({2.0, 3.0, 4.0}).requires_grad_();
  const Tensor y = clone(x);
  get_op("aten::cumprod.out").call({y, 0, Value(), y});
  EXPECT_THAT(y, IsClose(tensor({2.0, 6.0, 24.0})));
  sum(y).backward();
  EXPECT_THAT(x.grad(), IsClose(tensor({16.0, 10.0, 6.0})));
}

}  // namespace
}  // namespace strata

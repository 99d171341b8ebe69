#include <gmock/gmock.h>
#include <strata/runtime.h>
#include <strata/testing/op_database.h>
#include <strata/testing/schema_samples.h>

#include <algorithm>
#include <set>

// Each operator, given float8 in any place, throws or gives what it does for float32.
namespace strata::float8_sweep {
namespace {

constexpr DType narrow_dtype = DType::float8_e4m3fn;

bool is_swept(const Op& op) {
  // These are about the dtype itself, or round to that of `self` on their way to `out`.
  static const std::set<std::string_view> exempt = {
      "aten::view.dtype", "aten::view_copy.dtype", "strata::reinterpret",  "aten::_scaled_mm",
      "aten::copy.out",   "aten::fill.Scalar_out", "aten::fill.Tensor_out"};
  return (op.name().starts_with("aten::") || op.name().starts_with("strata::")) &&
         !exempt.contains(op.full_name()) && !op.has_tag(Tag::effectful) &&
         std::ranges::none_of(op.schema().arguments, [](const Parameter& each) {
           return each.type.base == Type::Base::callable;
         });
}

std::vector<Values> samples_of(const Op& op) {
  static const std::vector<OpEntry> entries = op_entries();
  const auto entry = std::ranges::find(entries, op.full_name(), &OpEntry::op);
  if (entry == entries.end()) {
    std::vector<Values> calls = samples_from_schema(op, DType::float32, 2);
    return calls.empty() ? samples_from_schema(op, DType::int64, 1) : calls;
  }
  Sampler make(std::ranges::count(entry->dtypes, DType::float32) > 0 ? DType::float32
                                                                     : entry->widest_dtype());
  std::vector<Values> calls;
  for (const Sample& sample : entry->samples(make)) {
    calls.push_back(op.schema().bind(sample.args, sample.keywords));
  }
  return calls;
}

/// Copies of the arguments, in which those chosen hold float8 numbers, in `dtype`. With no `place`,
/// all floating tensors are chosen.
Values narrowed(const Op& op, Values args, std::optional<size_t> place, DType dtype) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (i == place && op.schema().arguments[i].type.base == Type::Base::dtype) {
      args[i] = dtype;
    }
    args[i] = map_tensors(args[i], [&](const Tensor& x) {
      const bool is_chosen =
          !is_complex(x.dtype()) && (place ? i == place : is_floating(x.dtype()));
      return is_chosen ? x.detach().to(narrow_dtype).to(dtype) : x.detach().clone();
    });
  }
  return args;
}

/// The results and then the arguments, as tensors. Nothing if the call throws.
std::optional<std::vector<Tensor>> outcome_of(const Op& op, const Values& args) {
  for (const Value& argument : args) {
    if (argument.kind() == Value::Kind::generator) {
      argument.as<Generator>().set_state({});
    }
  }
  manual_seed(3);
  Values results;
  try {
    results = op.call(args);
  } catch (const Error&) {
    return std::nullopt;
  }
  std::vector<Tensor> tensors;
  if (!op.has_tag(Tag::uninitialized) && op.name().find("empty") == std::string::npos) {
    for (const Value& result : results) {
      if (result.is_number()) {
        tensors.push_back(scalar_tensor(result.as<Scalar>(), DType::complex128));
      }
    }
    for (const Values& values : {results, args}) {
      for_each_tensor(values, [&](const Tensor& x) { tensors.push_back(x); });
    }
  }
  return tensors;
}

/// Why a call that has succeeded is wrong, if it is.
std::optional<std::string> fault_of(const std::vector<Tensor>& actual,
                                    const std::optional<std::vector<Tensor>>& expected) {
  if (!expected || expected->size() != actual.size()) {
    return "float32 is refused there";
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const Tensor& wide = (*expected)[i];
    const Tensor wanted = is_storage_dtype(actual[i].dtype()) ? wide.to(narrow_dtype) : wide;
    if (auto difference = describe_difference(actual[i], wanted)) {
      return difference;
    }
  }
  return std::nullopt;
}

/// Whether the shape rules let the call pass.
bool runs_on_fakes(const Op& op, const Values& args) {
  FakeMode fakes;
  const Values fake_args = with_tensors(args, fakes.from_real(tensors_of(args)));
  const ModeScope scope(fakes);
  try {
    (void)op.call(fake_args);
    return true;
  } catch (const Error&) {
    return false;
  }
}

TEST(Float8Sweep, EveryOperatorThrowsOrGivesTheNumbersOfFloat32) {
  const CleanStateScope clean;
  std::set<std::string> taken;
  for (const Op& op : all_ops()) {
    std::vector<std::optional<size_t>> places = {std::nullopt};
    for (size_t i = 0; const Parameter& each : op.schema().arguments) {
      if (each.type.holds_tensors() || each.type.base == Type::Base::dtype) {
        places.emplace_back(i);
      }
      ++i;
    }
    std::set<std::string> faults;
    for (const Values& sample :
         is_swept(op) && places.size() > 1 ? samples_of(op) : std::vector<Values>()) {
      for (const std::optional<size_t> place : places) {
        const auto actual = outcome_of(op, narrowed(op, sample, place, narrow_dtype));
        const auto expected = outcome_of(op, narrowed(op, sample, place, DType::float32));
        std::optional<std::string> fault = actual ? fault_of(*actual, expected) : std::nullopt;
        if (!actual && expected && runs_on_fakes(op, narrowed(op, sample, place, narrow_dtype))) {
          fault = "it is refused, but not on fakes";
        }
        if (actual && !place) {
          taken.insert(op.name());
        }
        const std::string where = place ? op.schema().arguments[*place].name : "all";
        if (fault && faults.insert(where).second) {
          ADD_FAILURE() << fmt::format("{}, with float8 for {}: {}", op, where, *fault);
        }
      }
    }
  }
  EXPECT_THAT(taken,
              ::testing::IsSupersetOf(
                  {"aten::cat", "aten::clone", "aten::copy_", "aten::embedding", "aten::flip",
                   "aten::gather", "aten::index", "aten::index_put", "aten::index_select",
                   "aten::slice_scatter", "aten::stack", "aten::view", "aten::zeros_like"}));
}

}  // namespace
}  // namespace strata::float8_sweep

#include <strata/core/detail/host_copy.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/fake_knowledge.h>
#include <strata/graph/detail/fakes.h>
#include <strata/graph/detail/numbers.h>
#include <strata/graph/subgraph.h>
#include <strata/modes/fake.h>

#include <algorithm>

namespace strata::detail {
namespace {

/// PyTorch's limit too.
constexpr int64_t most_constant_elements = 1;

bool is_constant_sized(const TensorSpec& spec) {
  const auto is_plain = [](const Shape& numbers) {
    return std::ranges::none_of(numbers, &SymInt::is_symbolic);
  };
  return is_plain(spec.shape) && is_plain(spec.strides) && spec.offset.word() == 0 &&
         spec.numel().word() <= most_constant_elements;
}

bool has_callable(Arguments args) {
  return std::ranges::find(args, Value::Kind::callable, &Value::kind) != args.end();
}

/// A subgraph writes only to what its operator's schema declares, but other functions may do
/// anything.
bool has_opaque_function(Arguments args) {
  return std::ranges::any_of(args, [](const Value& argument) {
    return argument.kind() == Value::Kind::callable && Subgraph::find(argument) == nullptr;
  });
}

/// Whether the same arguments give the same results, and the call does nothing else. Only Strata's
/// own operators are trusted with that, and a user's kernel never runs under fakes.
bool is_repeatable(const Op& op, Arguments args) {
  const auto has_tag = [&](Tag tag) {
    return op.has_tag(tag) || op.functional_form().value_or(op).has_tag(tag);
  };
  const auto is_plain = [](const Value& argument) {
    return std::ranges::none_of(numbers_in(argument), &Scalar::is_symbolic);
  };
  return (op.name().starts_with("aten::") || op.name().starts_with("strata::")) &&
         !op.schema().returns_views() && !op.schema().results.empty() &&
         std::ranges::none_of(
             std::array{Tag::random, Tag::effectful, Tag::uninitialized, Tag::nondeterministic,
                        Tag::hides_view, Tag::changes_metadata},
             has_tag) &&
         !has_callable(args) && generators_of(op, args).empty() &&
         !op.schema().find_argument("dropout_p") && std::ranges::all_of(args, is_plain);
}

bool reads_only_constants(Arguments args) {
  bool has_constant = false;
  for (const Value& argument : args) {
    if (argument.kind() == Value::Kind::device && !argument.as<Device>().is_cpu()) {
      return false;
    }
    for (const Tensor& tensor : argument.tensors()) {
      if (!tensor.defined() || (tensor.spec().is_number && tensor.has_data())) {
        continue;
      }
      if (!constant_of_fake(tensor).defined() || !is_constant_sized(tensor.spec())) {
        return false;
      }
      has_constant = true;
    }
  }
  return has_constant;
}

/// Has a shape rule describe the largest results that the data could give.
class LargestSizes final : public ShapeContext {
 public:
  using ShapeContext::ShapeContext;

  SymInt new_size(int64_t min, std::optional<int64_t> max) override {
    was_asked = true;
    return max.value_or(std::max(min, most_constant_elements + 1));
  }

  Scalar new_number(Scalar::Kind /*kind*/) override {
    was_asked = true;
    return 0;
  }

  bool was_asked = false;
};

bool is_small_result(const ResultSpec& result) {
  if (const auto* const list = std::get_if<std::vector<TensorSpec>>(&result)) {
    return std::ranges::all_of(*list, is_constant_sized);
  }
  const auto* const spec = std::get_if<TensorSpec>(&result);
  return spec == nullptr || is_constant_sized(*spec);
}

Storage copy_of_bytes(const Tensor& real) {
  return copy_to_host(real.storage(), 0, real.numel() * element_size(real.dtype()));
}

template <class Visit>
void for_each_written_tensor(const Op& op, Arguments args, const Visit& visit) {
  for (size_t i = 0; i < args.size(); ++i) {
    for_each_tensor(args.subspan(i, op.schema().arguments[i].is_written() ? 1 : 0), visit);
  }
}

bool may_be_outside(const Tensor& tensor) {
  const FakeStorage* const fake = as_fake(tensor.storage());
  return fake != nullptr && !fake->is_fresh;
}

}  // namespace

void remember_constant(const Tensor& fake, const Tensor& real) {
  if (is_fake(fake) && real.has_data() && real.device().is_cpu() && fake.dtype() == real.dtype() &&
      is_constant_sized(real.spec()) && is_constant_sized(fake.spec())) {
    FakeStorage& home = *as_fake(fake.storage());
    home.constant = copy_of_bytes(real);
    home.constant_version = fake.storage().version();
  }
}

std::optional<ConstantCall> ConstantCall::make(const Op& op, Arguments args,
                                               const ShapeRule& rule) {
  if (!reads_only_constants(args) || !is_repeatable(op, args)) {
    return std::nullopt;
  }
  LargestSizes largest(op);
  if (!std::ranges::all_of(rule(largest, args), is_small_result)) {
    return std::nullopt;
  }
  ConstantCall call(op);
  // Copies, since the call may write and then fail.
  call.args_ = map_tensors(args, [](const Tensor& tensor) {
    return is_fake(tensor) ? Tensor(tensor.spec(), copy_of_bytes(constant_of_fake(tensor)))
                           : tensor;
  });
  try {
    const CleanStateScope unseen;
    call.results_ = op.call(call.args_);
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;  // A branch that is never taken may fail, so that is left to the run.
  }
  if (largest.was_asked) {
    std::ranges::transform(call.results_, std::back_inserter(call.specs.emplace()), result_spec_of);
  }
  return call;
}

void ConstantCall::remember(Arguments args, Arguments results) const {
  const auto pair_up = [](const Value& fakes, const Value& reals) {
    for (size_t i = 0; i < std::min(fakes.tensors().size(), reals.tensors().size()); ++i) {
      if (reals.tensors()[i].defined()) {
        remember_constant(fakes.tensors()[i], reals.tensors()[i]);
      }
    }
  };
  for (size_t i = 0; i < results.size(); ++i) {
    if (!op_.schema().results[i].is_written()) {
      pair_up(results[i], results_[i]);
    }
  }
  for (size_t i = 0; i < args.size(); ++i) {
    if (op_.schema().arguments[i].is_written()) {
      pair_up(args[i], args_[i]);
    }
  }
  // The dispatcher has yet to count the write.
  for_each_written_tensor(op_, args, [](const Tensor& tensor) {
    FakeStorage& home = *as_fake(tensor.storage());
    home.constant_version = tensor.storage().version() + 1;
    if (tensor.numel() == 0) {
      home.constant = {};  // It is a view, whose copy has none of the storage's bytes.
    }
  });
}

std::optional<DataQuestion> DataQuestion::of(const Op& op, Arguments args) {
  if (!op.has_tag(Tag::data_dependent) || op.schema().is_mutating() || !is_repeatable(op, args)) {
    return std::nullopt;
  }
  // Indexing by one mask selects as many elements as `nonzero` finds in it.
  const bool is_indexing = op.has_tag(Tag::cpu_indices);
  DataQuestion question{.subject = {}, .text = is_indexing ? "aten::nonzero" : op.full_name()};
  int subjects = 0;
  for (const Value& argument : args.subspan(is_indexing ? 1 : 0)) {
    for_each_tensor({&argument, 1}, [&](const Tensor& tensor) {
      question.subject = tensor;
      ++subjects;
    });
    question.text += argument.tensors().empty() ? ' ' + to_string(argument) : "";
  }
  if (subjects != 1 || question.subject.storage().is_exposed()) {
    return std::nullopt;
  }
  // A real tensor and its fake keep their answers in one place, but have versions of their own.
  question.text += is_fake(question.subject) ? "" : " of a real tensor";
  return question;
}

std::vector<Scalar> DataQuestion::recall(const FakeStorage& home) const {
  for (const FakeStorage::Answer& answer : home.answers) {
    if (answer.version == subject.storage().version() && identical(answer.spec, subject.spec()) &&
        answer.question == text) {
      return answer.symbols;
    }
  }
  return {};
}

void DataQuestion::remember(FakeStorage& home, std::vector<Scalar> symbols) const {
  const uint64_t version = subject.storage().version();
  if (!home.answers.empty() && home.answers.back().version != version) {
    home.answers.clear();
  }
  home.answers.push_back({text, subject.spec(), version, std::move(symbols)});
}

void forget_elements(Arguments args) {
  if (!has_opaque_function(args)) {
    return;
  }
  for_each_tensor(args, [](const Tensor& tensor) {
    if (FakeStorage* const home = as_fake(tensor.storage())) {
      home->constant = {};
      home->answers.clear();
    }
  });
}

std::vector<Scalar> recalled_symbols(const Op& op, Arguments args, Arguments results) {
  const std::optional<DataQuestion> question = DataQuestion::of(op, args);
  if (!question || !is_fake(question->subject)) {
    return {};
  }
  std::vector<Scalar> symbols = question->recall(*as_fake(question->subject.storage()));
  const auto is_given = [&](const Scalar& symbol) {
    bool found = false;
    for (const Value& result : results) {
      found = found || std::ranges::count(numbers_in(result), symbol.word(), &Scalar::word) > 0;
    }
    for_each_tensor(results, [&](const Tensor& result) {
      found = found || std::ranges::count(result.sym_sizes(), symbol.word(), &SymInt::word) > 0;
    });
    return found;
  };
  std::erase_if(symbols, std::not_fn(is_given));
  return symbols;
}

void OutsideAnswers::note_call(const Op& op, Arguments args) {
  bool may_write = has_opaque_function(args);
  for_each_written_tensor(
      op, args, [&](const Tensor& tensor) { may_write = may_write || may_be_outside(tensor); });
  if (may_write) {
    forget();
  } else if (op.has_tag(Tag::data_dependent)) {
    for_each_tensor(args, [&](const Tensor& tensor) {
      if (may_be_outside(tensor)) {
        asked_.push_back(tensor.storage());
      }
    });
  }
}

void OutsideAnswers::forget() {
  for (const Storage& storage : std::exchange(asked_, {})) {
    as_fake(storage)->answers.clear();
  }
}

}  // namespace strata::detail

#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/slots.h>
#include <strata/autograd/detail/writing_call.h>
#include <strata/core/detail/draws.h>
#include <strata/core/detail/may_overlap.h>
#include <strata/core/shape_env.h>
#include <strata/kernels/copy.h>

#include <algorithm>
#include <optional>

namespace strata::autograd {
namespace {

class FunctionalFormScope {
 public:
  explicit FunctionalFormScope(const Op& op) : op_(op), outer_(std::exchange(innermost, this)) {}
  FunctionalFormScope(const FunctionalFormScope&) = delete;
  FunctionalFormScope& operator=(const FunctionalFormScope&) = delete;
  ~FunctionalFormScope() { innermost = outer_; }

  static bool is_open(const Op& op) {
    const FunctionalFormScope* scope = innermost;
    while (scope != nullptr && scope->op_ != op) {
      scope = scope->outer_;
    }
    return scope != nullptr;
  }

 private:
  static inline thread_local const FunctionalFormScope* innermost = nullptr;

  Op op_;
  const FunctionalFormScope* outer_;
};

/// `value` as the new value of `argument`, which drops whatever it has for an absent tensor.
Value fitted_to(const Parameter& declared, const Value& argument, const Value& value) {
  if (argument.is_none()) {
    return {};
  }
  const std::span<const Tensor> written = argument.tensors();
  const std::span<const Tensor> given = value.tensors();
  const auto fits = [](const Tensor& old, const Tensor& made) {
    return !old.defined() || (made.defined() && expect_equal(old.sym_sizes(), made.sym_sizes()));
  };
  if (!std::ranges::equal(written, given, fits)) {
    throw ShapeError("its pure form gave {} as the new value of argument '{}', which is {}", value,
                     declared.name, argument);
  }
  if (argument.is_tensor()) {
    return value;
  }
  std::vector<Tensor> present(written.size());
  for (size_t i = 0; i < written.size(); ++i) {
    present[i] = written[i].defined() ? given[i] : Tensor();
  }
  return present;
}

/// The bytes of a tensor, with symbolic sizes at their examples.
struct ByteLayout {
  /// Nothing if it has no elements, or if a size depends on data.
  static std::optional<ByteLayout> of(const TensorSpec& spec) {
    bool has_examples = true;
    const auto example = [&](SymInt number) {
      const std::optional<Scalar> value = example_of(number);
      has_examples = has_examples && value.has_value();
      return value ? value->to<int64_t>() : 0;
    };
    const int64_t element = element_size(spec.dtype);
    ByteLayout layout{.begin = example(spec.offset) * element, .sizes = {element}, .strides = {1}};
    for (int64_t d = 0; d < spec.dim(); ++d) {
      layout.sizes.push_back(example(spec.shape[d]));
      layout.strides.push_back(example(spec.strides[d]) * element);
    }
    return has_examples && std::ranges::count(layout.sizes, 0) == 0 ? std::optional(layout)
                                                                    : std::nullopt;
  }

  /// How far it reaches from `begin`, not counting steps by a multiple of `period`.
  [[nodiscard]] int64_t reach(int64_t period = INT64_MAX) const {
    int64_t bytes = 1;
    for (size_t d = 0; d < sizes.size(); ++d) {
      bytes += strides[d] % period == 0 ? 0 : (sizes[d] - 1) * strides[d];
    }
    return bytes;
  }

  int64_t begin;
  Dims sizes;
  Dims strides;
};

/// The storage of `second` starts `shift` bytes after that of `first`.
bool may_share_elements(const TensorSpec& first, const TensorSpec& second, int64_t shift = 0) {
  const std::optional<ByteLayout> a = ByteLayout::of(first);
  const std::optional<ByteLayout> b = ByteLayout::of(second);
  if (!a || !b) {
    return false;
  }
  const int64_t distance = b->begin + shift - a->begin;
  // Cut the memory into rows of this length. They are apart if they keep to their own columns.
  const auto separates = [&](int64_t period) {
    const int64_t column = period > 1 ? ((distance % period) + period) % period : 0;
    return column > 0 && column >= a->reach(period) && column + b->reach(period) <= period;
  };
  return distance < a->reach() && -distance < b->reach() &&
         std::ranges::none_of(a->strides, separates) && std::ranges::none_of(b->strides, separates);
}

bool may_share_elements(const Tensor& a, const Tensor& b) {
  if (a.shares_storage(b)) {
    return may_share_elements(a.spec(), b.spec());
  }
  return detail::may_overlap(a, b) &&
         may_share_elements(a.spec(), b.spec(),
                            b.storage().impl()->data - a.storage().impl()->data);
}

[[noreturn]] void refuse_overlap(const Op& op, size_t first, size_t second) {
  throw AutogradError(
      "the tensors written through '{}' and '{}' may share elements, so the call cannot be "
      "differentiated; clone() one of them, or call it under NoGradScope",
      op.schema().arguments[first].name, op.schema().arguments[second].name);
}

/// The positions of two written arguments that overlap. They are equal for two tensors of one list.
std::optional<std::pair<size_t, size_t>> find_overlapping_writes(const Op& op, Arguments args) {
  SmallVector<std::pair<size_t, const Tensor*>, 4> written;
  for_each_written(op, [&](size_t index) {
    for_each_tensor(args.subspan(index, 1),
                    [&](const Tensor& tensor) { written.emplace_back(index, &tensor); });
  });
  for (size_t i = 0; i < written.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (may_share_elements(*written[j].second, *written[i].second)) {
        return std::pair(written[j].first, written[i].first);
      }
    }
  }
  return std::nullopt;
}

/// Whoever repeats a call, as `checkpoint` does, repeats only the draws that a tag announces.
void check_form_shows_draws(const Op& op) {
  const Op pure = op.functional_form().value_or(op);
  if (!pure.has_tag(Tag::random)) {
    throw DispatchError(
        "its pure form {} draws random numbers, so a second run would give other values; add "
        ".tag(Tag::random) to {}",
        pure, op);
  }
}

void check_reads_apart(const Op& op, Arguments args) {
  const std::vector<Parameter>& declared = op.schema().arguments;
  const SmallVector<Tensor, 2> written = written_slots(op, args);
  for (size_t i = 0; i < args.size(); ++i) {
    for_each_tensor(args.subspan(i, declared[i].is_written() ? 0 : 1), [&](const Tensor& read) {
      if (std::ranges::any_of(written, [&](const Tensor& each) {
            return each.defined() && may_share_elements(each, read);
          })) {
        throw AutogradError(
            "it draws random numbers and argument '{}' may share elements with a written one, so "
            "its pure form cannot give the gradient of the kernel's values; clone() that argument",
            declared[i].name);
      }
    });
  }
}

}  // namespace

SmallVector<Tensor, 2> written_slots(const Op& op, Arguments args) {
  SmallVector<Tensor, 2> slots;
  for_each_written(op, [&](size_t index) {
    for_each_slot(std::span(op.schema().arguments).subspan(index), args.subspan(index, 1),
                  [&](const Tensor& tensor) { slots.push_back(tensor); });
  });
  return slots;
}

Values call_functional_form(const Op& op, Arguments args, const detail::BoxedFunction& call) {
  const FunctionalFormScope scope(op);
  const detail::DrawWatch draws;
  Values outputs = call(op.functional_arguments(args));
  if (draws.has_seen_draw() && !op.has_tag(Tag::random)) {
    check_form_shows_draws(op);
  }
  size_t next = 0;
  for_each_written(op, [&](size_t index) {
    outputs[next] = fitted_to(op.schema().arguments[index], args[index], outputs[next]);
    ++next;
  });
  return outputs;
}

void clone_shared_outputs(Values& outputs, Arguments args) {
  SmallVector<Tensor, 8> seen;
  for_each_tensor(args, [&](const Tensor& tensor) { seen.push_back(tensor); });
  for (Value& output : outputs) {
    output = map_tensors(output, [&](const Tensor& tensor) {
      const bool is_shared = std::ranges::any_of(
          seen, [&](const Tensor& other) { return other.shares_storage(tensor); });
      return seen.emplace_back(is_shared ? clone(tensor) : tensor);
    });
  }
}

bool is_in_functional_form(const Op& op) { return FunctionalFormScope::is_open(op); }

Values write_drawn_outputs(const Op& op, Arguments args, Values outputs) {
  check_reads_apart(op, args);
  if (op.has_shape_rule() && !op.has_tag(Tag::data_dependent)) {
    ShapeContext context(op);
    (void)op.result_specs(context, args);
  }
  clone_shared_outputs(outputs, args);
  for_each_new_value(op, args, outputs,
                     [&](size_t /*index*/, const Tensor& destination, const Tensor& value) {
                       copy_(destination, value);
                       destination.storage().note_write(op.full_name().c_str());
                     });
  return results_from_outputs(op, args, outputs);
}

Values results_from_outputs(const Op& op, Arguments args, Arguments outputs) {
  Values results;
  size_t next = written_count(op);
  for (size_t i = 0; i < op.schema().results.size(); ++i) {
    results.push_back(op.schema().results[i].is_written()
                          ? args[op.schema().aliased_argument(i).value()]
                          : outputs[next++]);
  }
  return results;
}

bool declares_derivative(const Op& op) {
  const detail::TableGuard guard;
  const detail::Table& table = guard.load(op.record());
  return table.functional != nullptr || table.has_derivative() || table.has_tag(Tag::linear);
}

bool writes_overlap(const Op& op, Arguments args) {
  return find_overlapping_writes(op, args).has_value();
}

void check_writes_apart(const Op& op, Arguments args) {
  if (const auto found = find_overlapping_writes(op, args)) {
    refuse_overlap(op, found->first, found->second);
  }
}

void check_places_apart(const Op& op, std::span<const WrittenPlace> places) {
  for (size_t i = 0; i < places.size(); ++i) {
    for (const WrittenPlace& earlier : places.first(i)) {
      if (may_share_elements(earlier.spec, places[i].spec)) {
        refuse_overlap(op, earlier.argument, places[i].argument);
      }
    }
  }
}

}  // namespace strata::autograd

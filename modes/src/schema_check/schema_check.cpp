#include <fmt/ranges.h>
#include <strata/modes/schema_check.h>

#include <algorithm>
#include <iostream>

#include "schema_check/argument_watch.h"
#include "schema_check/footprint.h"
#include "schema_check/freed_memory.h"
#include "schema_check/live_results.h"

namespace strata {
namespace {

using Kind = SchemaViolation::Kind;

std::string reported_name(const Op& op, size_t argument) {
  const Schema& schema = op.schema();
  const std::string& name = schema.arguments[argument].name;
  return name == "self" && !schema.find_argument("input") ? "input" : name;
}

}  // namespace

/// Holds the outcome of one call against its schema.
class SchemaCheckMode::CallCheck {
 public:
  CallCheck(SchemaCheckMode& mode, const Op& op, const ArgumentWatch& watch, Arguments results)
      : mode_(mode), op_(op), schema_(op.schema()), watch_(watch), results_(results) {}

  /// `frame` is the stack frame from which the kernel was called.
  void run(const void* frame) const {
    for_each_new_result([&](const Tensor& result, size_t output) {
      check_not_freed(result, output, frame);
      check_addresses(result, output);
    });
    for (uint32_t argument = 0; argument < schema_.arguments.size(); ++argument) {
      if (const auto tensors = watch_.tensors(argument); !tensors.empty()) {
        for (uint32_t output = 0; output < results_.size(); ++output) {
          check_aliasing(tensors, output);
        }
        check_mutation(tensors);
      }
    }
    for (size_t output = 0; output < results_.size(); ++output) {
      check_promise(output);
    }
    check_output_pairs();
    check_earlier_results();
  }

 private:
  [[noreturn]] void fail(Kind kind, std::string_view what) const {
    throw SchemaViolation(kind, fmt::format("{}. The schema is {}", what, schema_));
  }

  [[nodiscard]] std::string name_of(const WatchedTensor& watched) const {
    return reported_name(op_, watched.argument);
  }

  [[nodiscard]] bool relates(const WatchedTensor& watched, size_t output) const {
    return may_alias(schema_.arguments[watched.argument], schema_.results[output]);
  }

  /// Whether the schema relates `output` to `watched`, or to an argument that shared its storage on
  /// entry.
  [[nodiscard]] bool may_share(const WatchedTensor& watched, size_t output) const {
    return std::ranges::any_of(watch_.tensors(), [&](const WatchedTensor& other) {
      return other.storage == watched.storage && relates(other, output);
    });
  }

  [[nodiscard]] bool is_view_of_argument(const Tensor& result) const {
    return std::ranges::any_of(watch_.tensors(), [&](const WatchedTensor& watched) {
      return result.shares_storage(*watched.tensor);
    });
  }

  /// Calls `visit(result, output)` for each result that lies in no argument's storage. The others
  /// are held against the schema by `check_aliasing`.
  template <class Visit>
  void for_each_new_result(const Visit& visit) const {
    for (size_t output = 0; output < results_.size(); ++output) {
      for_each_tensor(results_.subspan(output, 1), [&](const Tensor& result) {
        if (!is_view_of_argument(result)) {
          visit(result, output);
        }
      });
    }
  }

  void check_not_freed(const Tensor& result, size_t output, const void* frame) const {
    if (wraps_freed_memory(result, frame)) {
      fail(Kind::dangling_result,
           fmt::format("output {} wraps memory that was freed when the kernel returned; return a "
                       "clone, or give from_blob a deleter that owns the memory",
                       output));
    }
  }

  /// No schema allows this: version counters and autograd follow storages, and not addresses.
  void check_addresses(const Tensor& result, size_t output) const {
    const WatchedTensor* unrelated = nullptr;
    for (const WatchedTensor& watched : watch_.tensors()) {
      if (!alias_by_address(result, *watched.tensor)) {
        continue;
      }
      if (!relates(watched, output)) {
        unrelated = unrelated != nullptr ? unrelated : &watched;
      } else if (!schema_.results[output].is_written()) {
        fail(Kind::missing_alias,
             fmt::format("output {} is declared a view of argument '{}', but wraps its memory in "
                         "another storage, so autograd would miss a write through either; make it "
                         "with a view operator, such as as_strided",
                         output, name_of(watched)));
      }
    }
    if (unrelated != nullptr && !op_.has_tag(Tag::hides_view)) {
      fail(Kind::undeclared_aliasing,
           fmt::format("output {} wraps the memory of argument '{}', as from_blob and DLPack do, "
                       "which the schema does not declare; return a clone, or a view in the "
                       "argument's alias set",
                       output, name_of(*unrelated)));
    }
  }

  void check_aliasing(std::span<const WatchedTensor> tensors, uint32_t output) const {
    bool is_seen = false;
    for (const WatchedTensor& watched : tensors) {
      for (const Tensor& result : results_[output].tensors()) {
        if (!result.shares_storage(*watched.tensor)) {
          continue;
        }
        const bool is_hidden = op_.has_tag(Tag::hides_view);
        if (!is_hidden && !may_share(watched, output)) {
          fail(Kind::undeclared_aliasing,
               fmt::format("output {} shares storage with argument '{}', which the schema does not "
                           "declare; return a clone, or put both in one alias set",
                           output, name_of(watched)));
        }
        if (result.is_same(*watched.tensor) && !watched.is_writable &&
            !op_.has_tag(Tag::adopts_constant)) {
          fail(Kind::input_returned,
               fmt::format(
                   "output {} is argument '{}' itself, which only a written argument may be; "
                   "return alias() of it",
                   output, name_of(watched)));
        }
        is_seen = !is_hidden;
      }
    }
    if (is_seen) {
      mode_.aliases_.push_back({op_, tensors[0].argument, output});
    }
  }

  void check_mutation(std::span<const WatchedTensor> tensors) const {
    for (const WatchedTensor& watched : tensors) {
      if (!watched.offence.empty()) {
        fail(Kind::undeclared_mutation,
             fmt::format("argument '{}' was mutated{}: {}", name_of(watched),
                         watched.is_writable ? " beyond what the schema declares"
                                             : ", which the schema does not declare",
                         watched.offence));
      }
    }
    if (std::ranges::any_of(tensors, &WatchedTensor::has_changed)) {
      mode_.mutations_.push_back({op_, tensors[0].argument, 0});
    }
  }

  /// A result in an argument's named set must be that argument, or a view of it.
  void check_promise(size_t output) const {
    const Parameter& declared = schema_.results[output];
    const auto argument =
        declared.alias || declared.list_alias ? schema_.aliased_argument(output) : std::nullopt;
    if (!argument || watch_.tensors(*argument).empty()) {
      return;
    }
    const auto keeps_promise = [&](const Tensor& result) {
      return std::ranges::any_of(watch_.tensors(), [&](const WatchedTensor& watched) {
        // A view of a real tensor, taken in fake mode, is a view of its stand-in.
        const bool is_stood_in_for =
            watched.tensor->has_data() && result.defined() && !result.has_data();
        return (declared.is_written()
                    ? result.is_same(*watched.tensor)
                    : is_stood_in_for || result.shares_storage(*watched.tensor)) &&
               relates(watched, output);
      });
    };
    if (std::ranges::all_of(results_[output].tensors(), keeps_promise) &&
        (!results_[output].is_none() || declared.type.is_optional)) {
      return;
    }
    const std::string name = reported_name(op_, *argument);
    if (declared.is_written()) {
      fail(Kind::written_input_not_returned,
           fmt::format("output {} is declared to be argument '{}', but is another tensor", output,
                       name));
    }
    fail(
        Kind::missing_alias,
        fmt::format("output {} is declared a view of argument '{}', but does not share its storage",
                    output, name));
  }

  void check_output_pairs() const {
    SmallVector<std::pair<const Tensor*, size_t>, 4> earlier;
    for_each_new_result([&](const Tensor& result, size_t output) {
      for (const auto& [other, position] : earlier) {
        const bool has_one_storage = result.shares_storage(*other);
        if ((has_one_storage || alias_by_address(result, *other)) &&
            !may_alias(schema_.results[position], schema_.results[output])) {
          fail(Kind::outputs_alias,
               fmt::format("{} share {}, which the schema does not declare",
                           position == output ? fmt::format("two elements of output {}", output)
                                              : fmt::format("outputs {} and {}", position, output),
                           has_one_storage ? "storage" : "memory"));
        }
      }
      earlier.emplace_back(&result, output);
    });
  }

  void check_earlier_results() const {
    detail::LiveResults& live = *mode_.live_results_;
    SmallVector<std::pair<const Tensor*, size_t>, 4> reachable;
    for_each_new_result([&](const Tensor& result, size_t output) {
      if (!detail::LiveResults::needs_record(result) || may_be_shared(output)) {
        return;
      }
      if (const auto earlier = live.find_overlap(result)) {
        fail(Kind::shared_between_calls,
             fmt::format("output {} shares memory with output {} of an earlier call of {}, which "
                         "is still alive, so a write to one changes the other; return new memory "
                         "from each call, such as a clone of a static or cached tensor",
                         output, earlier->output, earlier->op));
      }
      reachable.emplace_back(&result, output);
    });
    // Only now, since the results of one call have their own check.
    for (const auto& [result, output] : reachable) {
      live.record(*result, {op_, output});
    }
  }

  /// Whether callers have been told not to take this result for their own.
  [[nodiscard]] bool may_be_shared(size_t output) const {
    const Parameter& declared = schema_.results[output];
    const auto is_wildcard = [](const std::optional<AliasInfo>& alias) {
      return alias && std::ranges::count(alias->before, "*") > 0;
    };
    return is_wildcard(declared.alias) || is_wildcard(declared.list_alias) ||
           op_.has_tag(Tag::hides_view) || op_.has_tag(Tag::adopts_constant);
  }

  SchemaCheckMode& mode_;
  const Op& op_;
  const Schema& schema_;
  const ArgumentWatch& watch_;
  Arguments results_;
};

SchemaCheckMode::SchemaCheckMode(const SchemaCheckOptions& options)
    : Mode(Key::schema_check),
      options_(options),
      live_results_(std::make_unique<detail::LiveResults>()) {
  if (options.whole_storage_bytes < 0 || options.margin_bytes < 0) {
    throw ValueError(
        "SchemaCheckMode: the options are {} and {} bytes, but neither may be negative",
        options.whole_storage_bytes, options.margin_bytes);
  }
}

SchemaCheckMode::~SchemaCheckMode() = default;

Values SchemaCheckMode::handle(const Op& op, Arguments args) {
  ops_.push_back(op);
  ArgumentWatch watch(op.schema(), args, options_);
  Values results = op.call(args);
  watch.compare();
  CallCheck(*this, op, watch, results).run(__builtin_frame_address(0));
  return results;
}

std::vector<std::string> SchemaCheckMode::ops() const {
  std::vector<std::string> names(ops_.size());
  std::ranges::transform(ops_, names.begin(), &Op::name);
  return names;
}

std::vector<SchemaCheckMode::Mutation> SchemaCheckMode::mutated() const {
  std::vector<Mutation> log(mutations_.size());
  std::ranges::transform(mutations_, log.begin(), [](const Event& event) {
    return Mutation{event.op.name(), reported_name(event.op, event.argument)};
  });
  return log;
}

std::vector<SchemaCheckMode::Aliasing> SchemaCheckMode::aliasing() const {
  std::vector<Aliasing> log(aliases_.size());
  std::ranges::transform(aliases_, log.begin(), [](const Event& event) {
    return Aliasing{event.op.name(), reported_name(event.op, event.argument),
                    fmt::format("output_{}", event.output)};
  });
  return log;
}

void SchemaCheckMode::reset() {
  ops_.clear();
  mutations_.clear();
  aliases_.clear();
}

void SchemaCheckMode::display_ops(std::ostream& out) const {
  out << fmt::format("{}\n", fmt::join(ops(), ","));
}

void SchemaCheckMode::display_ops() const { display_ops(std::cout); }

std::string to_string(const SchemaCheckMode::Mutation& mutation) {
  return fmt::format("({}, {})", mutation.op, mutation.argument);
}

std::string to_string(const SchemaCheckMode::Aliasing& aliasing) {
  return fmt::format("({}, {}, {})", aliasing.op, aliasing.argument, aliasing.output);
}

}  // namespace strata

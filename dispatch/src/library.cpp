#include <strata/dispatch/detail/twin_names.h>
#include <strata/dispatch/library.h>

#include <algorithm>
#include <cctype>
#include <mutex>

#include "functional_form.h"
#include "registry.h"

namespace strata {

using detail::Entry;
using detail::Registry;
using Slot = Entry::Slot;

/// Its address marks the library's entries.
struct detail::LibraryState {
  LibraryState(std::string_view name, Library::Kind library_kind)
      : name_space(name), kind(library_kind) {}
  LibraryState(const LibraryState&) = delete;
  LibraryState& operator=(const LibraryState&) = delete;
  ~LibraryState() { Registry::instance().remove_all(this); }

  std::string name_space;
  Library::Kind kind;
  /// Released states form a list that is never destroyed, where leak checkers can find them.
  std::shared_ptr<LibraryState> released_before;
};

namespace {

class Fallthrough final : public detail::Kernel {
 public:
  Fallthrough() { falls_through = true; }
  Values call(const Op& op, Arguments args, Mode* /*mode*/) const override { return op.call(args); }
};

detail::KernelPtr make_fallthrough(Key key) {
  if (key == Key::cpu) {
    throw DispatchError("nothing can fall through CPU, which is the last key");
  }
  return std::make_shared<Fallthrough>();
}

void add_entry(const std::weak_ptr<detail::LibraryState>& library, const Op& op, bool may_override,
               Entry entry) {
  const auto owner = library.lock();
  if (!owner) {
    throw DispatchError("cannot add to {} through a Library that has been destroyed", op);
  }
  entry.owner = owner.get();
  Registry::instance().add(op, entry, may_override);
}

template <class Rule>
Entry rule_entry(Slot slot, Rule rule, SourceLocation where) {
  return {.slot = slot, .location = where, .payload = std::make_shared<Rule>(std::move(rule))};
}

/// An operator that writes has one source of derivatives: its own rules, or its pure form.
void check_own_derivative(const Op& op, std::string_view rule) {
  if (const std::optional<Op> pure = op.functional_form()) {
    throw SchemaError(
        "{0} takes its derivatives from {1}, which it names in writes_result_of(), so it cannot "
        "have a {2} rule too; give the rule to {1}",
        op, *pure, rule);
  }
  if (op.schema().is_mutating()) {
    detail::check_outputs_are_separate(op.schema());
  }
}

bool is_identifier(std::string_view name) {
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name,
                             [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

}  // namespace

namespace detail {

void Registrar::add_kernel(std::optional<Key> key, KernelPtr kernel, SourceLocation where) const {
  add_entry(library_, op_, may_override_,
            {.slot = key ? Slot::kernel : Slot::default_kernel,
             .location = where,
             .payload = std::move(kernel),
             .key = key.value_or(Key::cpu)});
}

void Registrar::add_fallthrough(Key key, SourceLocation where) const {
  add_kernel(key, make_fallthrough(key), where);
}

void Registrar::add_shape_rule(ShapeRule rule, SourceLocation where) const {
  add_entry(library_, op_, may_override_, rule_entry(Slot::shape, std::move(rule), where));
}

void Registrar::add_vjp_rule(VjpRule rule, SourceLocation where) const {
  check_own_derivative(op_, "vjp");
  for (const Parameter& argument : op_.schema().arguments) {
    // A twin only passes on the rule of its operator, whose `out` it takes as a plain keyword.
    if (argument.is_keyword_only && argument.type.holds_tensors() && !argument.is_written() &&
        !is_twin(op_)) {
      throw SchemaError(
          "{} cannot have a vjp rule, since the tensor '{}' is keyword-only and only positional "
          "arguments have gradients; move it before the *",
          op_, argument.name);
    }
  }
  add_entry(library_, op_, may_override_, rule_entry(Slot::vjp, std::move(rule), where));
}

void Registrar::add_jvp_rule(JvpRule rule, SourceLocation where) const {
  check_own_derivative(op_, "jvp");
  add_entry(library_, op_, may_override_, rule_entry(Slot::jvp, std::move(rule), where));
}

void Registrar::add_batch_rule(BatchRule rule, SourceLocation where) const {
  add_entry(library_, op_, may_override_, rule_entry(Slot::batch, std::move(rule), where));
}

void Registrar::add_flop_rule(FlopRule rule, SourceLocation where) const {
  add_entry(library_, op_, may_override_, rule_entry(Slot::flops, std::move(rule), where));
}

void Registrar::add_functional_form(const Op& functional, SourceLocation where) const {
  const uint64_t arguments = match_functional_form(op_.schema(), functional.schema());
  if (const TableGuard guard; guard.load(op_.record()).has_derivative()) {
    throw SchemaError(
        "{0} has a vjp or jvp rule of its own, so it cannot also take its derivatives from {1}; "
        "give the rule to {1}, or leave out writes_result_of()",
        op_, functional);
  }
  add_entry(library_, op_, may_override_,
            {.slot = Slot::functional,
             .location = where,
             .functional = &functional.record(),
             .functional_arguments = arguments});
}

void Registrar::add_tag(Tag tag, SourceLocation where) const {
  add_entry(library_, op_, may_override_, {.slot = Slot::tag, .location = where, .tag = tag});
}

void Registrar::add_non_differentiable_result(size_t index, SourceLocation where) const {
  const Schema& schema = op_.schema();
  if (index >= schema.results.size()) {
    throw SchemaError("non_differentiable_result: there is no result {} in {}", index, schema);
  }
  // One that shares an argument's memory shares its history too.
  const Parameter& result = schema.results[index];
  if (!result.type.holds_tensors() || result.is_written() ||
      std::ranges::any_of(schema.arguments,
                          [&](const Parameter& argument) { return may_alias(result, argument); })) {
    throw SchemaError(
        "non_differentiable_result: result {} is '{}', but must be new tensors, in {}", index,
        result, schema);
  }
  add_entry(library_, op_, may_override_,
            {.slot = Slot::non_differentiable_result, .location = where, .result = index});
}

}  // namespace detail

Library::Library(std::string_view name_space, Kind kind, SourceLocation where) {
  if (!is_identifier(name_space)) {
    throw ValueError("Library: '{}' cannot name a namespace; use letters, digits and underscores",
                     name_space);
  }
  Registry& registry = Registry::instance();
  state_ = std::make_shared<detail::LibraryState>(name_space, kind);
  if (kind == Kind::definition) {
    registry.claim_namespace(state_->name_space, state_.get(), where);
  }
}

detail::LibraryState& Library::state() const {
  if (!state_) {
    throw DispatchError("this Library has been moved from or released");
  }
  return *state_;
}

Schema Library::parse(std::string_view text) const {
  Schema schema = Schema::parse(text);
  if (schema.name.find("::") == std::string::npos) {
    schema.name = state().name_space + "::" + schema.name;
  }
  return schema;
}

OpBuilder<Op> Library::define(std::string_view schema, SourceLocation where) {
  return define(parse(schema), where);
}

OpBuilder<Op> Library::define(Schema schema, SourceLocation where) {
  if (state().kind == Kind::implementation) {
    throw DispatchError("an implementation Library cannot define {}; use Library::Kind::fragment",
                        schema.full_name());
  }
  if (!schema.name.starts_with(state().name_space + "::")) {
    throw DispatchError("{} lies outside the namespace '{}' of this Library", schema.full_name(),
                        state().name_space);
  }
  return {state_, Registry::instance().define(std::move(schema), state_.get(), where)};
}

OpBuilder<Op> Library::extend(std::string_view full_name) {
  const bool is_qualified = full_name.find("::") != std::string_view::npos;
  return extend(is_qualified ? get_op(full_name)
                             : get_op(fmt::format("{}::{}", state().name_space, full_name)));
}

void Library::add_fallback(Key key, detail::KernelPtr kernel, SourceLocation where) {
  Registry::instance().add_fallback({.slot = Slot::kernel,
                                     .location = where,
                                     .payload = std::move(kernel),
                                     .key = key,
                                     .owner = &state()});
}

void Library::fallback(Key key, std::function<Values(const Op&, Arguments)> kernel,
                       SourceLocation where) {
  add_fallback(key, detail::make_boxed_kernel(std::move(kernel)), where);
}

void Library::fallthrough(Key key, SourceLocation where) {
  add_fallback(key, make_fallthrough(key), where);
}

std::vector<Op> Library::ops() const { return Registry::instance().all(&state()); }

void Library::release() && {
  detail::LibraryState& released = state();
  static auto& latest = *new std::shared_ptr<detail::LibraryState>;
  static detail::Mutex mutex;
  const std::scoped_lock lock(mutex);
  released.released_before = std::exchange(latest, std::move(state_));
}

}  // namespace strata

#include "composite.h"

#include <strata/dispatch/detail/precision_scope.h>
#include <strata/dispatch/mode.h>

#include <algorithm>
#include <optional>

#include "mode_stack.h"
#include "schema_syntax.h"

// Composite is never hidden, so each handler that passes a whole call on brings it back here. The
// choice is then made again with the keys that are left.
namespace strata {
namespace {

using detail::ModeFrame;
using detail::Table;

/// What a handler makes of a composite's call.
enum class Verdict : uint8_t {
  /// It has a kernel or a rule for the whole call.
  whole,
  /// It cannot do its work without the parts.
  parts,
  /// Either will do.
  open,
};

bool has_rule(const Table& table) { return table.has_derivative() || table.batch != nullptr; }

/// Asks the handlers of one call, from the highest down, until one has a verdict.
class CompositeCall {
 public:
  CompositeCall(const Op& op, const Table& table, Arguments args)
      : op_(op),
        table_(table),
        // An in-place or `out` form takes the rules of its functional form.
        rules_(table.functional != nullptr ? detail::TableGuard().load(*table.functional) : table),
        args_(args) {
    for_each_tensor(args, [&](const Tensor& tensor) { argument_keys_ |= tensor.keys(); });
  }

  [[nodiscard]] bool stays_whole() {
    const Key backend = detail::device_of_call(args_).key();
    const bool has_kernel = table_.kernel(backend) != table_.decomposition;
    const KeySet keys = detail::keys_of_call(table_, argument_keys_ | backend);
    const KeySet handlers = keys - backend_keys - Key::composite;
    if (!has_kernel && !has_rule(rules_) && (table_.own & (handlers | Key::fake)).empty()) {
      return false;
    }
    for (const Key key : handlers) {
      if (const Verdict verdict = ask(key); verdict != Verdict::open) {
        return verdict == Verdict::whole;
      }
    }
    if (handlers.empty() && keys.has(Key::fake)) {
      return table_.own.has(Key::fake) || (has_kernel && table_.shape != nullptr);
    }
    // A graph holds a call whole if it has a rule, which a later transform of the graph may want.
    return has_kernel || (!handlers.empty() && has_rule(rules_));
  }

 private:
  Verdict ask(Key key) {
    if (key > Key::composite && rules_.has_derivative()) {
      return Verdict::open;  // The parts would reach the tape without the rule.
    }
    if (const ModeFrame* frame = detail::visible_frame(key)) {
      Verdict verdict = Verdict::open;
      for (; frame != nullptr && verdict == Verdict::open; frame = frame->outer) {
        verdict = ask(*frame->mode);
      }
      return verdict;
    }
    if (key > Key::composite) {
      return Verdict::open;
    }
    if (table_.own.has(key)) {
      return table_.kernel(key)->serves(nullptr) ? Verdict::whole : Verdict::open;
    }
    const detail::Kernel* const fallback = table_.kernel(key);
    if (fallback != nullptr && !fallback->looks_into(args_)) {
      return Verdict::open;
    }
    return key == Key::autograd && rules_.vjp != nullptr ? Verdict::whole : Verdict::parts;
  }

  Verdict ask(Mode& mode) {
    const Key key = mode.key();
    if (key < Key::composite && table_.own.has(key) && table_.kernel(key)->serves(&mode)) {
      return Verdict::whole;
    }
    if (mode.needs_parts(op_)) {
      return Verdict::parts;
    }
    if (transform_keys.has(key) && (argument_keys_ & transform_keys).empty()) {
      return key == Key::functionalize ? ask_recorder() : Verdict::open;
    }
    const auto whole_if = [](bool has_rule) { return has_rule ? Verdict::whole : Verdict::parts; };
    switch (key) {
      case Key::grad: return whole_if(rules_.vjp != nullptr);
      case Key::jvp: return whole_if(rules_.jvp != nullptr);
      case Key::vmap:
        // Its loop is slow, but the parts would lose a derivative that was written for the whole.
        return whole_if(rules_.batch != nullptr ||
                        (rules_.has_derivative() && ask_recorder() == Verdict::open));
      case Key::functionalize:
        return op_.schema().is_mutating() && table_.functional == nullptr &&
                       !table_.has_derivative()
                   ? Verdict::parts
                   : ask_recorder();
      case Key::proxy: return ask_recorder();
      case Key::schema_check: return hides_effects() ? Verdict::parts : Verdict::open;
      default: return Verdict::open;
    }
  }

  /// For a handler that knows a call only by its schema and its tags.
  Verdict ask_recorder() {
    if (!hides_effects()) {
      return Verdict::open;
    }
    if (table_.has_derivative()) {
      throw DispatchError(
          "it has a rule for its derivative, so a trace or a transform must take it whole; but its "
          "decomposition returns a view, writes to an argument, draws random numbers or reads "
          "data, which the schema and the tags of a whole call would not show. Give the rule to "
          "one of its parts");
    }
    return Verdict::parts;
  }

  bool hides_effects() {
    if (!hides_effects_) {
      hides_effects_ = op_.schema().returns_views() ||
                       table_.kernel(Key::fake)->finds_hidden_effects(op_, args_);
    }
    return *hides_effects_;
  }

  const Op& op_;
  const Table& table_;
  const Table& rules_;
  Arguments args_;
  KeySet argument_keys_;
  std::optional<bool> hides_effects_;
};

constinit thread_local int traced_composites = 0;

bool has_argument(Arguments args, Value::Kind kind) {
  return std::ranges::find(args, kind, &Value::kind) != args.end();
}

detail::PrecisionNote note_for_parts(const Op& op, Arguments args) {
  using enum detail::PrecisionNote;
  if (has_argument(args, Value::Kind::dtype)) {
    return part_of_typed;
  }
  if (op.has_tag(Tag::autocast_narrow)) {
    return part_of_narrow;
  }
  return op.has_tag(Tag::autocast_wide) ? part_of_wide : none;
}

/// Whether a call that asked for a dtype, by name or by example, has given back its argument.
bool was_idle_cast(const Op& op, Arguments args, Arguments results) {
  return !op.schema().is_mutating() && args.size() > 1 && results.size() == 1 &&
         args[0].is_tensor() && results[0].is_tensor() &&
         results[0].as<Tensor>().is_same(args[0].as<Tensor>()) &&
         (args[1].is_tensor() || args[1].kind() == Value::Kind::dtype);
}

class CompositeChooser final : public detail::Kernel {
 public:
  Values call(const Op& op, Arguments args, Mode* /*mode*/) const override {
    const detail::TableGuard guard;
    const Table& table = guard.load(op.record());
    if (table.decomposition == nullptr) {  // Its Library has gone since the call began.
      return op.call(args);
    }
    return CompositeCall(op, table, args).stays_whole()
               ? op.redispatch(Key::composite, args)
               : table.decomposition->call(op, args, nullptr);
  }
};

}  // namespace

const detail::Kernel& detail::composite_chooser() {
  // Never destroyed, so that it serves static destructors too.
  static const Kernel& chooser = *new CompositeChooser;
  return chooser;
}

Values detail::decompose_for_trace(const Kernel& decomposition, const Op& op, Arguments args) {
  const PrecisionNote outer = PrecisionNoteScope::current();
  // Kernels, rules and backward have the key hidden, and take their dtypes from their tensors.
  const bool may_be_cast = !thread_state.keys.excluded.has(Key::autocast);
  // A composite that is given a dtype casts on its caller's behalf.
  const bool is_users =
      traced_composites == 0
          ? outer == PrecisionNote::no_autocast || (outer == PrecisionNote::none && may_be_cast)
          : traced_composites == 1 && outer == PrecisionNote::part_of_typed && may_be_cast &&
                has_argument(args, Value::Kind::dtype);
  const PrecisionNoteScope noted(outer == PrecisionNote::none ? note_for_parts(op, args) : outer);
  Values results;
  ++traced_composites;
  try {
    results = decomposition.call(op, args, nullptr);
  } catch (...) {
    --traced_composites;
    throw;
  }
  --traced_composites;
  if (is_users && was_idle_cast(op, args, results)) {
    if (auto* const watch = dynamic_cast<CastWatch*>(current_mode(Key::proxy))) {
      watch->hear_idle_cast(args[0].as<Tensor>());
    }
  }
  return results;
}

Values Op::decompose(Arguments args) const {
  const detail::TableGuard guard;
  const detail::Kernel* const decomposition = guard.load(*record_).decomposition;
  if (decomposition == nullptr) {
    throw DispatchError("{} is not a composite, so it has no decomposition", *this);
  }
  try {
    return decomposition->call(*this, detail::complete_arguments(schema(), args, {}), nullptr);
  } catch (Error& error) {
    error.attribute_to(full_name());
    throw;
  }
}

}  // namespace strata

#include "composite.h"

#include <strata/dispatch/mode.h>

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

/// An in-place or `out` form takes the rules of its functional form.
const Table& rules_of(const Table& table) {
  return table.functional != nullptr ? detail::TableGuard().load(*table.functional) : table;
}

bool has_derivative(const Table& table) { return table.vjp != nullptr || table.jvp != nullptr; }

bool has_rule(const Table& table) { return has_derivative(table) || table.batch != nullptr; }

Verdict ask_transform(Key level, const Op& op, const Table& table) {
  const Table& rules = rules_of(table);
  const auto whole_if = [](bool has_rule) { return has_rule ? Verdict::whole : Verdict::parts; };
  switch (level) {
    case Key::grad: return whole_if(rules.vjp != nullptr);
    case Key::jvp: return whole_if(has_derivative(rules));
    // vmap's loop is slow, but the parts would lose a derivative that was written for the whole.
    case Key::vmap: return whole_if(has_rule(rules));
    default: {
      const bool may_alias = op.schema().is_mutating() || op.schema().returns_views() ||
                             table.has_tag(Tag::hides_view);
      return may_alias && !has_rule(rules) ? Verdict::parts : Verdict::open;
    }
  }
}

/// Asks the modes on the stack of `key`, innermost first.
Verdict ask_modes(Key key, const Op& op, const Table& table, KeySet argument_keys) {
  for (const ModeFrame* frame = detail::visible_frame(key); frame != nullptr;
       frame = frame->outer) {
    const Key own = frame->mode->key();
    Verdict verdict = Verdict::open;
    if (own < Key::composite && table.own.has(own) && table.kernel(own)->serves(frame->mode)) {
      verdict = Verdict::whole;
    } else if (!transform_keys.has(own)) {
      verdict = frame->mode->needs_parts(op) ? Verdict::parts : Verdict::open;
    } else if (!(argument_keys & transform_keys).empty()) {
      verdict = ask_transform(own, op, table);
    }
    if (verdict != Verdict::open) {
      return verdict;
    }
  }
  return Verdict::open;
}

Verdict ask(Key key, const Op& op, const Table& table, Arguments args, KeySet argument_keys) {
  if (detail::visible_frame(key) != nullptr) {
    return ask_modes(key, op, table, argument_keys);
  }
  if (key >= Key::composite) {
    return Verdict::open;
  }
  if (table.own.has(key)) {
    return table.kernel(key)->serves(nullptr) ? Verdict::whole : Verdict::open;
  }
  const detail::Kernel* const fallback = table.kernel(key);
  if (fallback != nullptr && !fallback->looks_into(args)) {
    return Verdict::open;
  }
  return key == Key::autograd && rules_of(table).vjp != nullptr ? Verdict::whole : Verdict::parts;
}

bool stays_whole(const Op& op, const Table& table, Arguments args) {
  KeySet argument_keys;
  for_each_tensor(args, [&](const Tensor& tensor) { argument_keys |= tensor.keys(); });
  const Key backend = detail::device_of_call(args).key();
  const KeySet keys = detail::keys_of_call(table, argument_keys | backend);
  const KeySet handlers = keys - backend_keys - Key::composite;
  for (const Key key : handlers) {
    if (const Verdict verdict = ask(key, op, table, args, argument_keys);
        verdict != Verdict::open) {
      return verdict == Verdict::whole;
    }
  }
  const bool has_kernel = table.kernel(backend) != table.decomposition;
  if (handlers.empty() && keys.has(Key::fake)) {
    return table.own.has(Key::fake) || (has_kernel && table.shape != nullptr);
  }
  // A graph holds a call whole if it has a rule, which a later transform of the graph may want.
  return has_kernel || (!handlers.empty() && has_rule(rules_of(table)));
}

class CompositeChooser final : public detail::Kernel {
 public:
  Values call(const Op& op, Arguments args, Mode* /*mode*/) const override {
    const detail::TableGuard guard;
    const Table& table = guard.load(op.record());
    if (table.decomposition == nullptr) {  // Its Library has gone since the call began.
      return op.call(args);
    }
    return stays_whole(op, table, args) ? op.redispatch(Key::composite, args)
                                        : table.decomposition->call(op, args, nullptr);
  }
};

}  // namespace

const detail::Kernel& detail::composite_chooser() {
  // Never destroyed, so that it serves static destructors too.
  static const Kernel& chooser = *new CompositeChooser;
  return chooser;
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

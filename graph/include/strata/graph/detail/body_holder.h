#pragma once

#include <strata/graph/subgraph.h>

#include <functional>

namespace strata::detail {

using BodyEdit = std::function<Subgraph(const Subgraph&)>;

/// A callable that runs a subgraph without being one, as a function with a hand-written rule does.
class BodyHolder : public Callable {
 public:
  /// Null if `argument` holds anything else.
  [[nodiscard]] static const BodyHolder* find(const Value& argument) {
    return argument.kind() == Value::Kind::callable
               ? dynamic_cast<const BodyHolder*>(argument.as<CallablePtr>().get())
               : nullptr;
  }

  [[nodiscard]] virtual CallablePtr with_body(const BodyEdit& edit) const = 0;
};

/// `argument`, with `edit` applied to the subgraph that it is or holds, if any.
[[nodiscard]] inline Value edit_body(const Value& argument, const BodyEdit& edit) {
  if (const Subgraph* const body = Subgraph::find(argument)) {
    return edit(*body).share();
  }
  const BodyHolder* const holder = BodyHolder::find(argument);
  return holder != nullptr ? Value(holder->with_body(edit)) : argument;
}

}  // namespace strata::detail

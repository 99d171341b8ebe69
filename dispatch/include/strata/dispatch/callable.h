#pragma once

#include <strata/dispatch/detail/flat_call.h>
#include <strata/dispatch/value.h>

#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// A function over a flat list of values, such as a graph.
class Callable {
 public:
  virtual ~Callable() = default;

  // NOLINTNEXTLINE(modernize-use-nodiscard): a call may be made for its effect.
  virtual Values call(Arguments args) const = 0;

  /// A few words, for when it is printed as an argument.
  [[nodiscard]] virtual std::string describe() const { return "<callable>"; }

  /// The generators that a call may draw from, once each.
  [[nodiscard]] virtual std::vector<Generator> generators() const { return {}; }

 protected:
  Callable() = default;
  Callable(const Callable&) = default;
  Callable(Callable&&) = default;
  Callable& operator=(const Callable&) = default;
  Callable& operator=(Callable&&) = default;
};

}  // namespace strata

#pragma GCC visibility pop

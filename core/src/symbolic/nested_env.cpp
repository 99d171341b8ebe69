#include <strata/core/detail/nested_env.h>

#include <algorithm>
#include <utility>

#include "env.h"

namespace strata::detail {
namespace {

thread_local NestedEnv* innermost = nullptr;

}  // namespace

NestedEnv::Pause::Pause(const NestedEnv* nested)
    : paused_(std::exchange(innermost, nested != nullptr ? nested->outer_ : nullptr)) {}

NestedEnv::Pause::~Pause() { innermost = paused_; }

NestedEnv::NestedEnv()
    : first_serial_(symbolic::Env::next_serial()), outer_(std::exchange(innermost, this)) {}

NestedEnv::~NestedEnv() { innermost = outer_; }

std::span<const NestedEnv::Import> NestedEnv::imports() const { return imports_; }

Scalar NestedEnv::localize(const Scalar& value) {
  return innermost != nullptr ? innermost->translate(value, false) : value;
}

Scalar NestedEnv::translate(const Scalar& value, bool as_one_symbol) {
  if (!value.is_symbolic() || symbolic::Env::of(value.word()).serial() >= first_serial_) {
    return value;
  }
  // Through each enclosing one, so that a symbol is the same whichever way it came.
  const Scalar outer = [&] {
    const Pause outside(this);
    return simplify(localize(value));
  }();
  if (!outer.is_symbolic()) {
    return outer;
  }
  const auto known = std::ranges::find(imports_, outer.word(),
                                       [](const Import& each) { return each.outer.word(); });
  if (known != imports_.end()) {
    return known->inner;
  }
  if (as_one_symbol || is_symbol(outer)) {
    imports_.push_back({outer, new_symbol_like(outer)});
    return imports_.back().inner;
  }
  Bindings parts(ShapeEnv::of(outer).value());
  for (const Scalar& symbol : symbols_of(outer)) {
    (void)parts.bind(symbol, translate(symbol, false));  // It has no value yet to clash with.
  }
  return parts.evaluate(outer);
}

Scalar NestedEnv::new_symbol_like(const Scalar& outer) const {
  constexpr std::string_view origin = "the enclosing program";
  if (!outer.is_integer()) {
    return env_.new_unbacked_number(origin, outer.kind());
  }
  const SymRange range = range_of(outer.to_sym_int());
  const std::optional<Scalar> example = example_of(outer);
  return example ? env_.new_symbol(example->to<int64_t>(), range)
                 : env_.new_unbacked_int(origin, range);
}

}  // namespace strata::detail

#pragma once

#include <strata/dispatch/mode.h>
#include <strata/testing/matchers.h>

#include <string>
#include <vector>

namespace strata {

/// Matches a function that throws `E` with each of `parts` somewhere in its message.
template <class E, class... Parts>
auto Fails(const Parts&... parts) {
  return ::testing::ThrowsMessage<E>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

/// Lists the calls that reach it, by name.
struct CallNames final : Mode {
  using Mode::Mode;

  Values handle(const Op& op, Arguments args) override {
    names.push_back(op.name());
    return op.call(args);
  }

  std::vector<std::string> names;
};

}  // namespace strata

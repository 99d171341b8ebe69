#pragma once

#include <strata/core/detail/draws.h>
#include <strata/core/generator.h>

#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// Has this thread draw from private copies of `generators` while it lives. The generators stay
/// where they were, and other threads go on drawing from them.
///
///     const ForkGenerators fork({default_generator()});
///     Tensor preview = randn({3});  // The first draw after the scope gives the same.
class [[nodiscard]] ForkGenerators {
 public:
  explicit ForkGenerators(std::vector<Generator> generators)
      : replayed_(marks_of(std::move(generators))) {}

 private:
  static std::vector<detail::DrawMark> marks_of(std::vector<Generator> generators) {
    const detail::HeldDraws held(std::move(generators));
    return {held.marks().begin(), held.marks().end()};
  }

  detail::ReplayedDraws replayed_;
};

}  // namespace strata

#pragma GCC visibility pop

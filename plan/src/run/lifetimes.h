#pragma once

#include <strata/core/detail/sanitizers.h>

#include <span>
#include <vector>

#include "ir/program.h"

namespace strata::planning {

/// When each buffer of a finished program is needed, whatever the sizes. Making it numbers the
/// steps for good.
struct Lifetimes {
  /// `tangents` are the operands that only the backward pass is given.
  Lifetimes(Program& program, std::span<const BufferId> tangents);

  // By position: the temporaries that begin before it, and all that a run may drop after it.
  std::vector<std::vector<BufferId>> born;
  std::vector<std::vector<BufferId>> dying;

  // What the backward pass reads of the forward pass: private buffers, and tensors.
  std::vector<BufferId> residuals;
  std::vector<BufferId> kept;

  /// Every buffer that has a tensor in a run.
  std::vector<BufferId> shared;
  /// The operands that are written without the dispatcher, which would count their versions.
  std::vector<BufferId> written;
  /// Whether a call gives a size or a number that only the data can tell.
  bool learns_symbols = false;
};

/// Where the private buffers lie, for one set of sizes.
struct ArenaLayout {
  /// `bytes` has an entry for each buffer.
  ArenaLayout(const Program& program, const Lifetimes& lifetimes, std::span<const int64_t> bytes);

  /// The buffers in the arena and in the block of residuals, with their offsets.
  std::vector<std::pair<BufferId, int64_t>> in_arena;
  std::vector<std::pair<BufferId, int64_t>> in_residuals;
  int64_t arena_bytes = 0;
  int64_t residual_bytes = 0;
};

/// Under AddressSanitizer, buffers have gaps between them, and only live ones may be touched.
inline constexpr bool guards_arena = detail::has_address_sanitizer;
void set_touchable(const std::byte* begin, int64_t bytes, bool is_touchable);

}  // namespace strata::planning

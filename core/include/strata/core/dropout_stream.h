#pragma once

#include <strata/core/detail/mask_stream.h>

#include <cstdint>

namespace strata {

/// Has dropout draw its masks from another stream of the default generator. Processes that take one
/// seed but different streams make the same weights and different masks. Stream 0, the default, is
/// that of all other draws.
inline void set_dropout_stream(uint64_t stream) { detail::mask_stream() = stream; }

}  // namespace strata

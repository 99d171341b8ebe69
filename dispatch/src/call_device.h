#pragma once

#include <strata/core/stream.h>
#include <strata/dispatch/op.h>

#include <optional>

namespace strata::detail {

/// For a call that ends at `key`, a claimed backend or Fake. Throws ValueError if it mixes devices,
/// and has `scope` make the backend's device current.
void enter_device(const Op& op, Arguments args, Key key, std::optional<DeviceScope>& scope);

/// The position of the argument `non_blocking`, if it is true and the call, which ends at `key`,
/// must block all the same. See `BlockingCopies`.
[[nodiscard]] std::optional<size_t> refused_non_blocking(const Op& op, Arguments args, Key key);

}  // namespace strata::detail

#pragma once

#include <strata/core/stream.h>
#include <strata/dispatch/op.h>

#include <optional>

namespace strata::detail {

/// For a call that ends at `key`, a claimed backend or Fake. Throws ValueError if it mixes devices,
/// and has `scope` make the backend's device current.
void enter_device(const Op& op, Arguments args, Key key, std::optional<DeviceScope>& scope);

}  // namespace strata::detail

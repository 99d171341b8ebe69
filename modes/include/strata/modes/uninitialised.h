#pragma once

#include <strata/dispatch/op.h>

namespace strata {

/// Whether the results of `op` may hold elements that nothing has set, as those of `empty` and
/// `resize_` do, so that a mode should not judge them. It goes by the schema and the tags, which
/// cannot tell `empty` from `zeros`: it holds for every factory that is given no number to fill in.
[[nodiscard]] bool may_leave_uninitialised(const Op& op);

}  // namespace strata

#include "builtin_entries.h"

namespace strata::detail {

std::vector<OpEntry> builtin_op_entries() { return {}; }

}  // namespace strata::detail

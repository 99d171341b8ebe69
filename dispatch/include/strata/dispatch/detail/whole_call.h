#pragma once

#include <strata/dispatch/op.h>

namespace strata::detail {

/// While it lives, this thread's boxed calls of the composite `op` pass the Composite key by, so
/// that the layers beneath see them whole. With null, every composite expands again.
class [[nodiscard]] WholeCallScope {
 public:
  explicit WholeCallScope(const Op* op);
  WholeCallScope(const WholeCallScope&) = delete;
  WholeCallScope& operator=(const WholeCallScope&) = delete;
  ~WholeCallScope();

 private:
  const Op* outer_;
};

[[nodiscard]] bool is_kept_whole(const Op& op);

}  // namespace strata::detail

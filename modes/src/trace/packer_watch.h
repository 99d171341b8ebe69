#pragma once

#include <strata/autograd/detail/packer_scope.h>

#include "trace/tracer.h"

namespace strata::detail {

/// Keeps saved-tensor hooks out of a trace. Those around it are hidden, since they would be given
/// fakes. A graph cannot hold those that the function sets, so it refuses the gradients that would
/// have passed through them.
class [[nodiscard]] PackerWatch {
 public:
  explicit PackerWatch(Tracer& tracer);

 private:
  PackerScope hides_outer_{Packer()};
  Tracer::Listener listener_;
};

}  // namespace strata::detail

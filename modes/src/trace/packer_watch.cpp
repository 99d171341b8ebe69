#include "trace/packer_watch.h"

#include <strata/autograd/detail/slots.h>
#include <strata/dispatch/key_scope.h>

namespace strata::detail {
namespace {

void forbid_packed_gradients(Tracer& tracer, const Op& op, Arguments results) {
  static const Op forbid = get_op("strata::forbid_gradient");
  if (!PackerScope::is_active() || !thread_state.grad_enabled ||
      op.has_tag(Tag::non_differentiable) || op.schema().returns_views()) {
    return;
  }
  const std::string reason = fmt::format(
      "the traced function called {} under saved-tensor hooks, which a graph cannot hold; trace "
      "the backward pass too, or set the hooks around the graph's runs",
      op);
  for_each_tensor(results, [&](const Tensor& result) {
    if (autograd::has_gradient_dtype(result.dtype())) {
      (void)tracer.record_effect(forbid, Values{result, std::vector<Tensor>(), reason});
    }
  });
}

}  // namespace

PackerWatch::PackerWatch(Tracer& tracer)
    : listener_(tracer, [&tracer](const Op& op, Arguments /*args*/, Arguments results) {
        forbid_packed_gradients(tracer, op, results);
      }) {}

}  // namespace strata::detail

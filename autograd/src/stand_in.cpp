#include <strata/autograd/detail/stand_in.h>

#include "history.h"
#include "record.h"

namespace strata {

Tensor autograd::unwrap(Tensor tensor, Purpose purpose) {
  while (tensor.defined() && tensor.keys().has(Key::functionalize)) {
    auto& state = dynamic_cast<detail::TransformWrapper&>(*tensor.impl().wrapper);
    const Tensor leaf = purpose == Purpose::gathering ? state.former_leaf() : Tensor();
    tensor = leaf.defined() ? leaf : state.current(tensor);
  }
  return tensor;
}

void detail::mirror_grad_state(const Tensor& stand_in, const Tensor& original) {
  if (!tracks_grad(original)) {
    return;
  }
  if (original.is_leaf()) {
    autograd::make_leaf(stand_in);
    return;
  }
  static const Op detach = get_op("aten::detach");  // Its node is one at which gradients end.
  autograd::set_edge(stand_in, autograd::Recording(detach, {}).add_output(stand_in));
}

}  // namespace strata

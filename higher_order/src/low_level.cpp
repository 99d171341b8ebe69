#include <strata/dispatch/op.h>
#include <strata/higher_order/low_level.h>

namespace strata::low_level {

std::vector<Tensor> custom_call(const std::vector<Tensor>& operands, const CallablePtr& function) {
  static const TypedOp<std::vector<Tensor>(const std::vector<Tensor>&, const CallablePtr&)> op(
      get_op("higher_order::custom_call"));
  return op(operands, function);
}

std::vector<Tensor> on_copies(const CallablePtr& body, const std::vector<Tensor>& copied,
                              const std::vector<Tensor>& operands) {
  static const Op op = get_op("higher_order::on_copies");
  return op.call({body, copied, operands})[0].as<std::vector<Tensor>>();
}

Tensor longest(const Tensor& count) {
  static const TypedOp<Tensor(const Tensor&)> op(get_op("higher_order::longest"));
  return op(count);
}

}  // namespace strata::low_level

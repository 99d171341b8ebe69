#include <strata/modes/uninitialised.h>

#include <algorithm>

namespace strata {

bool may_leave_uninitialised(const Op& op) {
  if (op.has_tag(Tag::changes_metadata)) {
    return !op.functional_form();  // Not a view, so it may take more memory.
  }
  const auto takes = [&](Type::Base base) {
    return std::ranges::any_of(op.schema().arguments, [base](const Parameter& argument) {
      return argument.type.base == base;
    });
  };
  // A factory is told where to put its result, and takes at most a shape from a tensor.
  const bool is_factory = takes(Type::Base::device) &&
                          (!takes(Type::Base::tensor) || op.has_tag(Tag::non_differentiable));
  return is_factory && !takes(Type::Base::scalar);
}

}  // namespace strata

#include <strata/core/detail/tensor_slot.h>
#include <strata/core/detail/thread_state.h>

namespace strata {

using detail::Substitutes;
using detail::TensorSlot;

static_assert(std::is_standard_layout_v<TensorSlot>);

// NOLINTBEGIN(performance-no-int-to-ptr): the mark is never followed.
TensorSlot::TensorSlot(Tensor tensor)
    : marked_(Ref<TensorImpl>::adopt(reinterpret_cast<TensorImpl*>(Tensor::slot_word))),
      own_(std::move(tensor)) {}
// NOLINTEND(performance-no-int-to-ptr)

Tensor& TensorSlot::content_of(const Tensor& marked) noexcept {
  for (Substitutes* each = detail::thread_state.substitutes; each != nullptr; each = each->outer) {
    if (const auto found = each->by_slot.find(&marked); found != each->by_slot.end()) {
      return found->second;
    }
  }
  return reinterpret_cast<const TensorSlot*>(&marked)->own_;
}

Substitutes::Substitutes(Map tensors)
    : by_slot(std::move(tensors)), outer(std::exchange(thread_state.substitutes, this)) {}

Substitutes::~Substitutes() {
  // Scopes that are held in optionals or on the heap may end in any order.
  for (Substitutes** link = &thread_state.substitutes; *link != nullptr; link = &(*link)->outer) {
    if (*link == this) {
      *link = outer;
      return;
    }
  }
}

}  // namespace strata

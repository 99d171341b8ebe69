#include <strata/autograd/detail/hooks.h>
#include <strata/autograd/saved_tensor_hooks.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/dispatch/detail/capture_watch.h>

#include "saved_tensor.h"
#include "write_watch.h"

namespace strata::detail {
namespace {

/// The state in which a user's `pack` and `unpack` run: they see plain values, beneath the tape.
class [[nodiscard]] PackingState {
 public:
  PackingState() { hide_from(Key::functionalize); }

 private:
  RestoreKeys restore_;
  NoGradScope no_grad_;
  PackerScope none_{Packer()};
};

/// What a user's `pack` made of a tensor, and what it takes to check the tensor that comes back.
class CheckedUnpacker {
 public:
  CheckedUnpacker(const Tensor& tensor, const Packer& hooks)
      : spec_(tensor.spec()), device_(tensor.device()), writes_(tensor.storage()), stamp_(tensor) {
    const PackingState state;
    // Without its history, which for a result leads back to the node that saves it.
    unpack_ = hooks(tensor.shallow_copy());
  }

  Tensor operator()() const {
    // Whether `pack` took a copy cannot be told, so a write is an error as it is without hooks.
    if (const char* const writer = writes_.writer()) {
      autograd::throw_written(spec_, fmt::format("last by {}", writer));
    }
    const PackingState state;
    const Tensor tensor = unpack_();
    if (!tensor.defined() || tensor.dtype() != spec_.dtype || tensor.device() != device_ ||
        !expect_equal(tensor.sym_sizes(), spec_.shape)) {
      throw AutogradError(
          "a {}{} tensor on {} was packed, but the saved-tensor hook unpacked {}; give it back "
          "with the same dtype, shape and device",
          spec_.dtype, spec_.shape, device_,
          tensor.defined()
              ? fmt::format("a {}{} one on {}", tensor.dtype(), tensor.sym_sizes(), tensor.device())
              : "an undefined one");
    }
    if (tensor.has_data() && writes_.watches(tensor.storage())) {
      autograd::check_unchanged(Tensor(spec_, tensor.storage()), stamp_);  // Through a pointer.
    }
    return tensor.shallow_copy();
  }

 private:
  TensorSpec spec_;
  Device device_;
  autograd::WriteWatch writes_;
  ContentStamp stamp_;
  Unpacker unpack_;
};

}  // namespace

PackerScope::PackerScope(Packer packer)
    : packer_(std::move(packer)), outer_(std::exchange(autograd::innermost_packer, this)) {}

PackerScope::~PackerScope() {
  // Scopes held in objects may end out of order.
  PackerScope** link = &autograd::innermost_packer;
  while (*link != nullptr && *link != this) {
    link = &(*link)->outer_;
  }
  if (*link != nullptr) {
    *link = outer_;
  }
}

bool PackerScope::is_active() {
  return autograd::innermost_packer != nullptr && autograd::innermost_packer->packer_ != nullptr;
}

Unpacker PackerScope::pack(const Tensor& tensor) {
  return is_active() ? autograd::innermost_packer->packer_(tensor) : Unpacker();
}

Packer checked_packer(Packer hooks) {
  note_effect("sets saved-tensor hooks");
  Assumptions::refuse("sets saved-tensor hooks");
  return [hooks = std::move(hooks)](const Tensor& tensor) -> Unpacker {
    if (tensor.spec().is_number) {
      return {};  // The caller passed no tensor, and a copy would not promote as a number.
    }
    if (const KeySet transforms = tensor.keys() & transform_keys; !transforms.empty()) {
      throw AutogradError(
          "saved-tensor hooks cannot pack a {}{} tensor that belongs to an enclosing transform; "
          "end their scope before nesting grad() or vjp() in another transform",
          tensor.dtype(), tensor.sym_sizes());
    }
    note_effect("saves a tensor through saved-tensor hooks");
    return CheckedUnpacker(tensor, hooks);
  };
}

}  // namespace strata::detail

namespace strata::autograd {

bool SavedTensor::pack(const Tensor& tensor) {
  if (detail::Unpacker unpacker = detail::PackerScope::pack(tensor)) {
    packed_ = std::make_unique<const detail::Unpacker>(std::move(unpacker));
  }
  return packed_ != nullptr;
}

detail::Ref<detail::SavedTensor> save_packed(const Tensor& tensor) {
  if (innermost_packer == nullptr) {
    return {};
  }
  auto saved = detail::Ref<SavedTensor>::adopt(new SavedTensor);
  if (!saved->pack(tensor)) {
    return {};
  }
  if (const Edge* const edge = find_edge(tensor)) {
    saved->edge = *edge;
  }
  return saved;
}

}  // namespace strata::autograd

#include <strata/core/wrapper.h>

#include <cstdint>

namespace strata {
namespace {

bool suits_wrappers(Key key) {
  const bool is_slot =
      (key > Key::user && key < Key::autograd) || (key > Key::composite && key < Key::pre_autograd);
  return is_slot && find_key(to_string(key)) == key;
}

}  // namespace

Tensor make_wrapper(Key key, TensorSpec spec, std::unique_ptr<Attachment> state, Device device) {
  if (!suits_wrappers(key)) {
    throw ValueError(
        "make_wrapper: argument 'key' is {}, which was not claimed below or above autograd", key);
  }
  if (!state) {
    throw ValueError("make_wrapper: argument 'state' is null");
  }
  // Tried on a storage of no limit first, since only a valid spec has an extent.
  const Tensor trial(spec, Storage::placeholder(INT64_MAX));
  Storage storage = Storage::placeholder(spec.extent() * element_size(spec.dtype), device);
  storage.impl()->attachment = detail::Ref<Attachment>::adopt(state.release());
  return {std::move(spec), std::move(storage), key};
}

}  // namespace strata

#pragma once

#include <strata/autograd/detail/packer_scope.h>

#include <memory>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

namespace strata {

namespace detail {

/// `hooks` with the checks that a user's functions need. It notes an effect.
[[nodiscard]] Packer checked_packer(Packer hooks);

template <class Pack, class Unpack>
concept PackAndUnpack =
    requires(Pack& pack, Unpack& unpack, const Tensor& tensor,
             std::decay_t<decltype(pack(tensor))>& packed) { Tensor(unpack(packed)); };

template <class Pack, class Unpack>
[[nodiscard]] Packer erase_hooks(Pack pack, Unpack unpack) {
  static_assert(PackAndUnpack<Pack, Unpack>,
                "saved-tensor hooks: `pack` must take a Tensor and return a value, and `unpack` "
                "must take that value and return a Tensor");
  if constexpr (PackAndUnpack<Pack, Unpack>) {
    return [pack = std::make_shared<Pack>(std::move(pack)),
            unpack = std::make_shared<Unpack>(std::move(unpack))](const Tensor& tensor) {
      using Packed = std::decay_t<decltype((*pack)(tensor))>;
      return Unpacker([unpack, packed = std::make_shared<Packed>((*pack)(tensor))] {
        return Tensor((*unpack)(*packed));
      });
    };
  } else {
    return {};
  }
}

}  // namespace detail

/// While it lives, each tensor that this thread saves for backward is given to `pack`, and only the
/// result is kept, which may have any type. Backward gets the tensor from `unpack`, which may run
/// after the scope has ended, on any thread, and several times. The innermost scope wins.
///
///     SavedTensorHooks offload(
///         [](const Tensor& x) { return std::pair(x.to(Device()), x.device()); },
///         [](const auto& packed) { return packed.first.to(packed.second); });
///
/// Backward throws AutogradError if `unpack` gives another shape, dtype or device, or if the saved
/// tensor has been written to.
class [[nodiscard]] SavedTensorHooks {
 public:
  template <class Pack, class Unpack>
  SavedTensorHooks(Pack pack, Unpack unpack)
      : scope_(detail::checked_packer(detail::erase_hooks(std::move(pack), std::move(unpack)))) {}

 private:
  detail::PackerScope scope_;
};

}  // namespace strata

#pragma GCC visibility pop

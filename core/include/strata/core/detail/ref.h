#pragma once

#include <strata/core/detail/pool.h>

#include <atomic>
#include <concepts>
#include <cstdint>
#include <utility>

#pragma GCC visibility push(default)

namespace strata::detail {

/// A base for objects that count their own `Ref`s. It starts with one, for `Ref::adopt`.
class RefCounted : public Pooled {
 public:
  RefCounted(const RefCounted&) = delete;
  RefCounted& operator=(const RefCounted&) = delete;

  void retain() const noexcept { count_.fetch_add(1, std::memory_order_relaxed); }

  /// Gives up one reference, and says whether it was the last.
  [[nodiscard]] bool release() const noexcept {
    // A sole owner races with nobody, which spares temporaries a locked instruction.
    return is_unique() || count_.fetch_sub(1, std::memory_order_acq_rel) == 1;
  }

  /// For an object that was kept, in place of being destroyed: it has one reference again.
  void revive() const noexcept { count_.store(1, std::memory_order_relaxed); }

  [[nodiscard]] bool is_unique() const noexcept {
    return count_.load(std::memory_order_acquire) == 1;
  }

  [[nodiscard]] uint32_t use_count() const noexcept {
    return count_.load(std::memory_order_acquire);
  }

 protected:
  RefCounted() = default;
  ~RefCounted() = default;

 private:
  mutable std::atomic<uint32_t> count_{1};
};

/// An owning pointer of one word. The last one calls `T::destroy(object)`.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) noexcept : Ref(share(other.object_)) {}
  Ref(Ref&& other) noexcept : object_(other.leak()) {}

  template <std::derived_from<T> U>
  Ref(Ref<U> other) noexcept : object_(other.leak()) {}  // NOLINT(google-explicit-constructor)

  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  ~Ref() {
    if (object_ != nullptr && object_->release()) {
      T::destroy(object_);
    }
  }

  /// Takes over a reference that the caller holds.
  [[nodiscard]] static Ref adopt(T* object) noexcept {
    Ref ref;
    ref.object_ = object;
    return ref;
  }

  /// Adds a reference.
  [[nodiscard]] static Ref share(T* object) noexcept {
    if (object != nullptr) {
      object->retain();
    }
    return adopt(object);
  }

  /// Hands the reference to the caller.
  T* leak() noexcept { return std::exchange(object_, nullptr); }

  [[nodiscard]] T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }
  friend bool operator==(const Ref&, const Ref&) = default;

 private:
  T* object_ = nullptr;
};

template <class T, class... Args>
[[nodiscard]] Ref<T> make_ref(Args&&... args) {
  return Ref<T>::adopt(new T(std::forward<Args>(args)...));
}

}  // namespace strata::detail

#pragma GCC visibility pop

#pragma once

#include <strata/core/detail/ref.h>
#include <strata/core/device.h>
#include <strata/core/sym_int.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#pragma GCC visibility push(default)

namespace strata {

/// Frees memory that Strata did not allocate. It must not throw.
using Deleter = std::function<void(void*)>;

namespace detail {
struct TensorImpl;
}

/// What a mode or a backend attaches to a tensor or to a storage.
class Attachment : public detail::RefCounted {
 public:
  Attachment() = default;
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  virtual ~Attachment() = default;

  static void destroy(Attachment* attachment) noexcept { delete attachment; }

  /// A few words for when the tensor is printed, such as "requires_grad".
  [[nodiscard]] virtual std::string describe() const { return {}; }

  /// Completes "the tensor's elements cannot be read or written: ...".
  [[nodiscard]] virtual std::string why_no_data() const { return "it has none"; }

  /// For the layers of Strata itself: a tensor that has this in its wrapper slot is dying.
  virtual void let_go(detail::TensorImpl& /*holder*/) noexcept {}
};

namespace detail {

struct StorageImpl final : RefCounted {
  enum class Memory : uint8_t { owned, foreign, none };
  /// Who has been given a pointer to write through. A kernel's writes are declared in its schema.
  enum class Exposure : uint8_t { none, to_kernel, to_user };

  static void destroy(StorageImpl* storage) noexcept;

  /// Whether the bytes lie in the block that this ends, and so are freed with it.
  [[nodiscard]] bool holds_data() const {
    return block_size != 0 && data + block_size == reinterpret_cast<const std::byte*>(this + 1);
  }

  Device device;
  Memory memory = Memory::none;
  std::atomic<Exposure> exposure{Exposure::none};
  /// The fingerprint of the bytes is worth taking when they are handed out. See `ContentStamp`.
  std::atomic<bool> is_stamped{false};
  /// Of the one block that a small storage is made in. Otherwise 0.
  uint16_t block_size = 0;
  std::byte* data = nullptr;
  SymInt bytes;
  std::atomic<uint64_t> version{0};
  std::atomic<const char*> last_writer{nullptr};
  std::atomic<uint64_t> fingerprint_at_exposure{0};
  std::unique_ptr<Deleter> deleter;
  Ref<Attachment> attachment;
};

}  // namespace detail

/// A shared handle to the bytes behind a tensor and all of its views.
class Storage {
 public:
  /// No storage.
  Storage() = default;

  /// Uninitialised memory from the device's allocator, or else from the host's caching one.
  [[nodiscard]] static Storage allocate(int64_t bytes, Device device = {});

  /// Memory that the caller made. `deleter`, if given, runs once nothing uses it any more.
  [[nodiscard]] static Storage wrap(void* data, int64_t bytes, Deleter deleter = {},
                                    Device device = {});

  /// A size with no memory behind it, which still tells which tensors alias.
  [[nodiscard]] static Storage placeholder(SymInt bytes, Device device = {});

  [[nodiscard]] bool defined() const { return static_cast<bool>(impl_); }
  [[nodiscard]] bool has_data() const { return impl_->memory != detail::StorageImpl::Memory::none; }
  /// The first byte. The storage is then *exposed*.
  [[nodiscard]] std::byte* data() const {
    expose();
    return impl_->data;
  }
  [[nodiscard]] SymInt sym_bytes() const { return impl_->bytes; }
  [[nodiscard]] int64_t bytes() const { return impl_->bytes.guard(); }
  [[nodiscard]] Device device() const { return impl_->device; }

  /// Grows to at least `bytes`, keeping the contents. Throws ValueError for wrapped memory.
  void grow(SymInt bytes) const;

  /// Has `callback` run when the last handle goes, on that handle's thread. It must not throw.
  void on_release(std::function<void()> callback) const;

  /// Rises with every call of an operator that declares a write to this storage.
  [[nodiscard]] uint64_t version() const { return impl_->version.load(std::memory_order_relaxed); }

  /// The operator behind the latest version, or null.
  [[nodiscard]] const char* last_writer() const {
    return impl_->last_writer.load(std::memory_order_relaxed);
  }

  /// Records a write, as the dispatcher does for operators. `writer` must outlive the storage.
  void note_write(const char* writer) const {
    // Not one atomic step: threads that write at once may count as one, which is still a change.
    impl_->version.store(version() + 1, std::memory_order_relaxed);
    impl_->last_writer.store(writer, std::memory_order_relaxed);
  }

  /// Whether its bytes can change without an operator: it wraps outside memory, or a pointer to
  /// write through has been handed out. Plans keep no copy of such a storage, and backward tests
  /// whether its bytes have changed.
  [[nodiscard]] bool is_exposed() const {
    return impl_->exposure.load(std::memory_order_relaxed) != detail::StorageImpl::Exposure::none;
  }

  /// Vouches that nothing more will be written through the pointers that exist, so that the storage
  /// is no longer exposed. It counts as a write.
  void seal() const;

  /// Whether both are the same storage, whatever their contents.
  friend bool operator==(const Storage&, const Storage&) = default;

  // For the layers of Strata itself.

  explicit Storage(detail::Ref<detail::StorageImpl> impl) : impl_(std::move(impl)) {}
  [[nodiscard]] detail::StorageImpl* impl() const { return impl_.get(); }

  /// `data()` for a pointer that is dropped before the call returns, and writes only to new memory
  /// or as a schema declares.
  [[nodiscard]] std::byte* borrowed_data() const { return impl_->data; }

  void expose() const {
    using Exposure = detail::StorageImpl::Exposure;
    if (impl_->exposure.load(std::memory_order_acquire) != Exposure::to_user) {
      raise_exposure();
    }
  }

 private:
  void raise_exposure() const;

  detail::Ref<detail::StorageImpl> impl_;
};

}  // namespace strata

#pragma GCC visibility pop

#include <strata/core/detail/content_stamp.h>
#include <strata/core/detail/host_copy.h>
#include <strata/core/detail/thread_state.h>

#include <algorithm>
#include <string_view>

// Memory that can be written without an operator, and how such a write is found.
namespace strata {
namespace {

using Exposure = detail::StorageImpl::Exposure;

constexpr uint64_t stamp_mask = UINT64_MAX >> 1;

bool is_with_user(const Storage& storage) {
  return storage.impl()->exposure.load(std::memory_order_acquire) == Exposure::to_user &&
         storage.has_data();
}

uint64_t fingerprint(const std::byte* first, int64_t bytes) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(first), static_cast<size_t>(bytes)});
}

uint64_t fingerprint(const Storage& storage) {
  const Storage on_host =
      storage.device().is_cpu() ? storage : detail::copy_to_host(storage, 0, storage.bytes());
  return fingerprint(on_host.borrowed_data(), on_host.bytes());
}

/// Of the elements alone: the gaps between them may be another tensor's, which is free to change.
uint64_t fingerprint(const Tensor& tensor) {
  const TensorSpec& spec = tensor.spec();
  const int64_t width = element_size(spec.dtype);
  SmallVector<std::pair<int64_t, int64_t>, 6> steps;  // Stride in bytes, and size.
  for (size_t d = 0; d < spec.shape.size(); ++d) {
    if (spec.shape[d].word() > 1 && spec.strides[d].word() > 0) {
      steps.emplace_back(spec.strides[d].word() * width, spec.shape[d].word());
    }
  }
  std::ranges::sort(steps, std::greater());
  int64_t run = tensor.numel() == 0 ? 0 : width;
  for (; !steps.empty() && steps.back().first == run; steps.pop_back()) {
    run *= steps.back().second;
  }
  uint64_t hash = 0;
  const auto add = [&](const auto& self, const std::byte* first, size_t depth) -> void {
    if (depth == steps.size() || run == 0) {
      hash = (hash * 0x9E3779B97F4A7C15) + fingerprint(first, run);
      return;
    }
    for (int64_t i = 0; i < steps[depth].second; ++i) {
      self(self, first + (i * steps[depth].first), depth + 1);
    }
  };
  const Tensor on_host = detail::readable_on_host(tensor);
  add(add, on_host.borrowed_raw_data(), 0);
  return hash;
}

}  // namespace

void Storage::raise_exposure() const {
  if (detail::is_in_kernel()) {
    Exposure before = Exposure::none;
    if (!is_exposed()) {
      impl_->exposure.compare_exchange_strong(before, Exposure::to_kernel);
    }
    return;
  }
  if (impl_->is_stamped.load(std::memory_order_relaxed) && has_data()) {
    impl_->fingerprint_at_exposure.store(fingerprint(*this), std::memory_order_relaxed);
  }
  impl_->exposure.store(Exposure::to_user, std::memory_order_release);
}

void Storage::seal() const {
  note_write("Storage::seal");
  impl_->is_stamped.store(false, std::memory_order_relaxed);
  impl_->exposure.store(Exposure::none, std::memory_order_release);
}

detail::ContentStamp::ContentStamp(const Tensor& tensor) {
  const Storage& storage = tensor.storage();
  if (is_with_user(storage)) [[unlikely]] {
    has_fingerprint_ = 1;
    value_ = (storage.version() + fingerprint(tensor)) & stamp_mask;
    return;
  }
  storage.impl()->is_stamped.store(true, std::memory_order_relaxed);
  value_ = storage.version() & stamp_mask;
}

bool detail::ContentStamp::matches(const Tensor& tensor) const {
  const Storage& storage = tensor.storage();
  if (has_fingerprint_ != 0) [[unlikely]] {
    return value_ == ((storage.version() + fingerprint(tensor)) & stamp_mask);
  }
  // If the version stands, the bytes were still the stamped ones when they were handed out.
  return value_ == (storage.version() & stamp_mask) &&
         (!is_with_user(storage) ||
          fingerprint(storage) ==
              storage.impl()->fingerprint_at_exposure.load(std::memory_order_relaxed));
}

}  // namespace strata

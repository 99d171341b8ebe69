#include <strata/backend/cpu_fallback.h>
#include <strata/core/allocator.h>
#include <strata/core/detail/runtimes.h>
#include <strata/dispatch/result_device.h>

#include <algorithm>
#include <utility>

#include "transfer.h"

namespace strata {
namespace {

constinit thread_local const FallbackCounter* innermost_fallback_counter = nullptr;

Tensor bytes_of_storage(const Storage& storage) {
  return {{{storage.bytes()}, DType::uint8}, storage};
}

TensorSpec shifted_by_bytes(TensorSpec spec, int64_t bytes) {
  spec.offset = spec.offset + (bytes / element_size(spec.dtype));
  return spec;
}

/// With each element once, however often `tensor` is expanded.
Tensor without_repeats(const Tensor& tensor) {
  TensorSpec spec = tensor.spec();
  for (size_t d = 0; d < spec.shape.size(); ++d) {
    if (spec.strides[d].guard() == 0) {
      spec.shape[d] = std::min<int64_t>(spec.shape[d].guard(), 1);
    }
  }
  return {spec, tensor.storage()};
}

/// A range of a device's storage, and the host storage that stands for it.
struct HostWindow {
  Storage on_device;
  int64_t begin = 0;
  int64_t end = 0;
  Storage on_host{};
};

/// Host twins of the device's tensors, for one call. Tensors whose ranges of a storage meet share a
/// window, so twins have the strides of their originals and overlap as they do. Only the parts of a
/// window that hold elements are copied, or even touched.
class HostTwins {
 public:
  HostTwins(const Op& op, Arguments args)
      : copies_storages_(op.has_tag(Tag::addresses_storage)),
        keeps_offsets_(copies_storages_ || op.schema().returns_views() ||
                       op.has_tag(Tag::hides_view) || op.has_tag(Tag::changes_metadata)) {
    for_each_tensor(args, [&](const Tensor& tensor) {
      if (!tensor.device().is_cpu()) {
        cover(tensor);
      }
    });
    backend::Downloads downloads;
    for (HostWindow& window : windows_) {
      window.on_host = Storage::allocate(window.end - window.begin);
      if (copies_storages_) {
        downloads.add(bytes_of_storage(window.on_host), bytes_of_storage(window.on_device));
      }
    }
    for_each_tensor(args, [&](const Tensor& tensor) {
      if (!tensor.device().is_cpu() && to_host(tensor).is_same(tensor)) {
        const Tensor& twin = twins_.emplace_back(tensor, make_twin(tensor)).second;
        if (!copies_storages_) {
          downloads.add(twin, tensor);
        }
      }
    });
    downloads.wait();
  }

  [[nodiscard]] Tensor to_host(const Tensor& tensor) const {
    const auto found =
        std::ranges::find_if(twins_, [&](const auto& pair) { return pair.first.is_same(tensor); });
    return found != twins_.end() ? found->second : tensor;
  }

  /// The call may have changed the twin's geometry and storage, as `resize_` does.
  void write_back(const Tensor& tensor) {
    const Tensor twin = to_host(tensor);
    if (twin.is_same(tensor)) {
      return;
    }
    const HostWindow window = window_of(twin.storage(), tensor.device());
    const TensorSpec spec = shifted_by_bytes(twin.spec(), window.begin);
    window.on_device.grow(window.begin + twin.storage().bytes());
    if (window.on_device != tensor.storage() || !identical(spec, tensor.spec())) {
      tensor.rebind(spec, window.on_device);
    }
    if (copies_storages_) {
      backend::transfer(bytes_of_storage(window.on_device), bytes_of_storage(window.on_host), true);
    } else {
      backend::transfer(without_repeats(tensor), without_repeats(twin), true);
    }
  }

  /// A twin comes back as its original, and a view of a twin as a view of the original.
  [[nodiscard]] Tensor from_host(const Tensor& result, Device device) {
    for (const auto& [original, twin] : twins_) {
      if (twin.is_same(result)) {
        return original;
      }
    }
    if (device.is_cpu() &&
        std::ranges::count(windows_, result.storage(), &HostWindow::on_host) == 0) {
      return result;
    }
    const HostWindow window = window_of(result.storage(), device);
    return {shifted_by_bytes(result.spec(), window.begin), window.on_device};
  }

 private:
  [[nodiscard]] HostWindow range_of(const Tensor& tensor) const {
    if (keeps_offsets_) {
      return {tensor.storage(), 0, tensor.storage().bytes()};
    }
    // Whole blocks, so that a twin is aligned as its original is.
    constexpr auto block = static_cast<int64_t>(storage_alignment);
    const int64_t width = element_size(tensor.dtype());
    // An empty tensor's offset may lie anywhere.
    const int64_t first = std::min(tensor.storage_offset(), tensor.storage().bytes() / width);
    const int64_t begin = first * width / block * block;
    return {tensor.storage(), begin, std::max(begin, tensor.spec().extent().guard() * width)};
  }

  static bool meet(const HostWindow& a, const HostWindow& b) {
    return a.on_device == b.on_device && a.begin <= b.end && b.begin <= a.end;
  }

  void cover(const Tensor& tensor) {
    const HostWindow range = range_of(tensor);
    HostWindow joined = range;
    std::erase_if(windows_, [&](const HostWindow& other) {
      if (!meet(range, other)) {
        return false;
      }
      joined.begin = std::min(joined.begin, other.begin);
      joined.end = std::max(joined.end, other.end);
      return true;
    });
    windows_.push_back(joined);
  }

  [[nodiscard]] Tensor make_twin(const Tensor& tensor) const {
    const HostWindow range = range_of(tensor);
    const HostWindow& window =
        *std::ranges::find_if(windows_, [&](const HostWindow& each) { return meet(range, each); });
    return {shifted_by_bytes(tensor.spec(), -window.begin), window.on_host};
  }

  /// A storage that the call made gets a copy on `device`.
  [[nodiscard]] HostWindow window_of(const Storage& on_host, Device device) {
    const auto found = std::ranges::find(windows_, on_host, &HostWindow::on_host);
    if (found != windows_.end()) {
      return *found;
    }
    const Storage on_device = Storage::allocate(on_host.bytes(), device);
    backend::transfer(bytes_of_storage(on_device), bytes_of_storage(on_host), true);
    return windows_.emplace_back(HostWindow{on_device, 0, on_host.bytes(), on_host});
  }

  /// The operator may read around its arguments.
  bool copies_storages_;
  /// It may describe a result by where that lies in an argument's storage.
  bool keeps_offsets_;
  std::vector<HostWindow> windows_;
  std::vector<std::pair<Tensor, Tensor>> twins_;
};

}  // namespace

Values cpu_fallback(const Op& op, Arguments args) {
  for (const FallbackCounter* counter = innermost_fallback_counter; counter != nullptr;
       counter = counter->outer_) {
    ++counter->counts_[op.full_name()];
  }
  const Device device = result_device(op, args);
  HostTwins twins(op, args);
  Values on_host = map_tensors(args, [&](const Tensor& tensor) { return twins.to_host(tensor); });
  for (Value& argument : on_host) {
    if (argument.kind() == Value::Kind::device) {
      argument = Device();
    }
  }
  const Values results = [&] {
    const detail::DefaultGeneratorScope generator(device);
    return op.call(on_host);
  }();
  for (size_t i = 0; i < args.size(); ++i) {
    if (op.schema().arguments[i].is_written()) {
      for_each_tensor(args.subspan(i, 1), [&](const Tensor& tensor) { twins.write_back(tensor); });
    }
  }
  return map_tensors(results, [&](const Tensor& each) { return twins.from_host(each, device); });
}

FallbackCounter::FallbackCounter() : outer_(std::exchange(innermost_fallback_counter, this)) {}

FallbackCounter::~FallbackCounter() {
  const FallbackCounter** link = &innermost_fallback_counter;
  while (*link != nullptr && *link != this) {
    link = &(*link)->outer_;
  }
  if (*link != nullptr) {
    *link = outer_;
  }
}

}  // namespace strata

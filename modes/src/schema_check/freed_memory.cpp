#include "schema_check/freed_memory.h"

#include <strata/core/detail/may_overlap.h>
#include <strata/core/detail/stack.h>

#include <algorithm>
#include <array>
#include <memory>

#include "schema_check/footprint.h"

namespace strata {
namespace {

/// Allocators give out first what was freed last. So this asks each for a few blocks of the
/// storage's size: if one lies over the storage, that memory was free. It cannot be wrong to say
/// so.
bool is_given_out_again(const Storage& storage) {
  const int64_t bytes = storage.bytes();
  const auto wrapped = reinterpret_cast<uintptr_t>(storage.borrowed_data());
  const auto covers = [&](const std::byte* block) {
    const auto address = reinterpret_cast<uintptr_t>(block);
    return std::max(address, wrapped) - std::min(address, wrapped) < static_cast<uintptr_t>(bytes);
  };
  struct Probe {
    std::unique_ptr<std::byte[]> heap_block;
    Tensor tensor;
    Storage storage;
  };
  std::array<Probe, 3> probes;
  for (Probe& probe : probes) {
    probe.heap_block = std::make_unique_for_overwrite<std::byte[]>(bytes);
    probe.tensor = Tensor::allocate(TensorSpec({bytes}, DType::uint8));
    probe.storage = Storage::allocate(bytes);
    if (covers(probe.heap_block.get()) || covers(probe.tensor.borrowed_raw_data()) ||
        covers(probe.storage.borrowed_data())) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool wraps_freed_memory(const Tensor& result, const void* frame) {
  constexpr int64_t most_probed_bytes = int64_t{1} << 20;
  if (!detail::has_foreign_memory(result) || !result.device().is_cpu() ||
      !occupies_memory(result)) {
    return false;
  }
  const Storage& storage = result.storage();
  return detail::is_in_deeper_frame(storage.borrowed_data(), frame) ||
         (storage.bytes() <= most_probed_bytes && is_given_out_again(storage));
}

}  // namespace strata

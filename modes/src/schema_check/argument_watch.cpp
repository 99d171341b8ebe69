#include "schema_check/argument_watch.h"

#include <algorithm>

namespace strata {

ArgumentWatch::ArgumentWatch(const Schema& schema, Arguments args,
                             const SchemaCheckOptions& options) {
  for (uint32_t argument = 0; argument < args.size(); ++argument) {
    for_each_tensor(args.subspan(argument, 1), [&](const Tensor& tensor) {
      const auto index = static_cast<uint32_t>(
          std::ranges::find(storages_, tensor.storage(), &StorageSnapshot::storage) -
          storages_.begin());
      if (index == storages_.size()) {
        storages_.emplace_back(tensor.storage());
        is_writable_.push_back(false);
      }
      storages_[index].watch(tensor.spec(), options);
      tensors_.push_back({&tensor, argument, index, tensor.spec(), tensor.requires_grad()});
    });
  }
  for (const WatchedTensor& written : tensors_) {
    if (schema.arguments[written.argument].is_written()) {
      is_writable_[written.storage] = true;
      for (WatchedTensor& watched : tensors_) {
        watched.is_writable = watched.is_writable || watched.tensor->is_same(*written.tensor);
      }
    }
  }
  std::ranges::for_each(storages_, &StorageSnapshot::take);
}

std::span<const WatchedTensor> ArgumentWatch::tensors(size_t argument) const {
  const auto found = std::ranges::equal_range(tensors_, argument, {}, &WatchedTensor::argument);
  return {found.begin(), found.end()};
}

void ArgumentWatch::compare() {
  for (WatchedTensor& watched : tensors_) {
    compare_metadata(watched);
  }
  for (uint32_t storage = 0; storage < storages_.size(); ++storage) {
    storages_[storage].refresh();
    if (storages_[storage].first_difference()) {
      compare_bytes(storage);
    }
  }
  for (WatchedTensor& watched : tensors_) {
    const StorageSnapshot& snapshot = storages_[watched.storage];
    if (watched.offence.empty() && snapshot.was_written() && !is_writable_[watched.storage]) {
      watched.offence = fmt::format("it was written by {}", snapshot.storage().last_writer());
    }
  }
}

void ArgumentWatch::compare_metadata(WatchedTensor& watched) const {
  const Tensor& now = *watched.tensor;
  const StorageSnapshot& snapshot = storages_[watched.storage];
  std::string change;
  bool is_allowed = watched.is_writable;
  if (!identical(now.spec(), watched.spec)) {
    change = fmt::format("it went from {} to {}", watched.spec, now.spec());
  } else if (now.storage() != snapshot.storage()) {
    change = "it was moved to another storage";
  } else if (now.requires_grad() != watched.required_grad) {
    change = fmt::format("its requires_grad was switched {}", watched.required_grad ? "off" : "on");
  } else if (snapshot.was_resized()) {
    change = fmt::format("its storage grew to {} bytes", now.storage().sym_bytes());
    is_allowed = is_writable_[watched.storage];
  }
  watched.has_changed = !change.empty();
  if (!is_allowed) {
    watched.offence = std::move(change);
  }
}

/// A write is allowed where a written argument lay on entry, and where a resize has put it. That
/// goes by address, since two storages may wrap the same memory.
void ArgumentWatch::accept_declared_writes(StorageSnapshot& snapshot) const {
  const auto address_of = [](const Storage& storage) {
    return reinterpret_cast<intptr_t>(storage.borrowed_data());
  };
  for (const WatchedTensor& watched : tensors_) {
    const Storage& written = storages_[watched.storage].storage();
    if (!watched.is_writable || !written.has_data() ||
        written.device() != snapshot.storage().device()) {
      continue;
    }
    const int64_t origin = address_of(written) - address_of(snapshot.storage());
    snapshot.accept(watched.spec, origin);
    if (const Tensor& now = *watched.tensor;
        now.storage() == written && !identical(now.spec(), watched.spec)) {
      snapshot.accept(now.spec(), origin);
    }
  }
}

void ArgumentWatch::compare_bytes(uint32_t storage) {
  StorageSnapshot& snapshot = storages_[storage];
  SmallVector<WatchedTensor*, 4> sharers;
  for (WatchedTensor& watched : tensors_) {
    if (watched.storage == storage) {
      sharers.push_back(&watched);
      watched.has_changed = watched.has_changed || snapshot.first_difference(watched.spec);
    }
  }
  accept_declared_writes(snapshot);
  const std::optional<int64_t> stray = snapshot.first_difference();
  if (!stray) {
    return;
  }
  bool has_culprit = false;
  for (WatchedTensor* const watched : sharers) {
    if (const std::optional<int64_t> byte = snapshot.first_difference(watched->spec)) {
      has_culprit = true;
      watched->offence = fmt::format("its values changed, first at element {} of its storage",
                                     *byte / element_size(watched->spec.dtype));
    }
  }
  if (!has_culprit) {
    sharers[0]->offence =
        fmt::format("element {} of its storage changed, which lies outside it ({})",
                    *stray / element_size(sharers[0]->spec.dtype), sharers[0]->spec);
  }
}

}  // namespace strata

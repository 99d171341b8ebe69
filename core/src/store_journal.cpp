#include <strata/core/detail/handle_watch.h>
#include <strata/core/detail/store_journal.h>
#include <strata/core/detail/tensor_slot.h>

#include <algorithm>
#include <new>
#include <ranges>

// The journal, and what a `Tensor` does when it finds a mark.
namespace strata {

using detail::Ref;
using detail::StoreJournal;
using detail::TensorImpl;

namespace {

/// One that only holds a place, as in the skeleton of a tree, counts as none.
bool stands_for_elements(const Tensor& tensor) {
  return tensor.defined() &&
         (tensor.has_data() || tensor.storage().impl()->attachment || tensor.impl().wrapper);
}

}  // namespace

// NOLINTBEGIN(performance-no-int-to-ptr): a mark is the complement of its entry's address.
StoreJournal::Entry& StoreJournal::entry_of(const TensorImpl* mark) noexcept {
  return *reinterpret_cast<Entry*>(~reinterpret_cast<uintptr_t>(mark));
}

Tensor& StoreJournal::mark(Tensor& variable) {
  Entry& entry = entries_.emplace_back(Entry{this, &variable, std::nullopt, current_place()});
  Entry::Tensors& tensors = entry.tensors.emplace();
  tensors.before.impl_ = std::exchange(
      variable.impl_,
      Ref<TensorImpl>::adopt(reinterpret_cast<TensorImpl*>(~reinterpret_cast<uintptr_t>(&entry))));
  return tensors.now;
}
// NOLINTEND(performance-no-int-to-ptr)

bool StoreJournal::undo(const std::function<bool(const Tensor&)>& is_wanted) {
  // Only the journal keeps these alive, and with them the variables that their histories hold.
  for (Entry& entry : entries_) {
    if (entry.tensors && entry.tensors->before.defined() && is_wanted(entry.tensors->before)) {
      const Ref<TensorImpl> dying = std::move(entry.tensors->before.impl_);
    }
  }
  bool found = false;
  bool has_just_filled = false;
  // Newest first: an inner journal, as it closes, may assign to the value of an earlier entry.
  for (Entry& entry : std::views::reverse(entries_)) {
    const bool follows_filling = std::exchange(has_just_filled, false);
    if (!entry.tensors) {
      continue;
    }
    auto& [now, before, undone] = *entry.tensors;
    undone.impl_ = now.handle();
    const bool is_replaced = stands_for_elements(before) && !now.is_same(before);
    if (now.defined() ? is_wanted(now) || (is_replaced && stands_for_elements(now)) : is_replaced) {
      found = true;
      now.handle() = before.impl_;
    } else if (stands_for_elements(now) && !now.is_same(before)) {
      // Filling an empty variable with a real tensor can be repeated, unless it was empty because
      // it had been moved from. A swap does so to two in a row, and their old tensors are unknown.
      found = found || follows_filling;
      has_just_filled = true;
    }
  }
  return found;
}

bool StoreJournal::has_unread_store() const {
  return std::ranges::any_of(entries_, [](const Entry& entry) {
    if (!entry.tensors) {
      return false;
    }
    // Only a fake that a second call reads would show that the variable is no scratch.
    const auto& [now, before, undone] = *entry.tensors;
    const bool is_real = !undone.defined() || undone.has_data();
    return is_real ? !undone.is_same(before) : !undone.is_same(now) && !entry.is_read_elsewhere;
  });
}

void StoreJournal::redo() {
  for (Entry& entry : entries_) {
    if (entry.tensors) {
      entry.tensors->now.handle() = std::move(entry.tensors->undone.impl_);
    }
  }
}

void StoreJournal::close() noexcept {
  for (Entry& entry : entries_) {
    if (!entry.tensors) {
      continue;
    }
    const Tensor value = entry.tensors->now;
    Tensor& variable = *entry.variable;
    variable.impl_.leak();
    variable.impl_ = std::move(entry.tensors->before.impl_);
    entry.tensors.reset();
    if (!variable.is_same(value)) {
      variable = value;  // An enclosing journal sees this.
    }
  }
  entries_.clear();
}

Tensor& Tensor::behind_mark() const noexcept {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): this variable is alive.
  return word() == slot_word ? detail::TensorSlot::content_of(*this)
                             : StoreJournal::entry_of(impl_.get()).tensors->now;
}

Tensor& Tensor::content() const noexcept {
  const Tensor* variable = this;
  while (true) {
    if (variable->word() != slot_word) {
      // No caller can see this, so the function still counts as pure.
      StoreJournal::Entry& entry = StoreJournal::entry_of(variable->impl_.get());
      entry.is_read_elsewhere |= entry.journal->current_place() != entry.place;
    }
    Tensor& next = variable->behind_mark();
    if (!next.is_marked()) {
      return next;
    }
    variable = &next;
  }
}

void Tensor::drop_mark(TensorImpl* mark) noexcept {
  if (reinterpret_cast<intptr_t>(mark) != slot_word) {
    StoreJournal::entry_of(mark).tensors.reset();
  }
}

void Tensor::assign_with_care(TensorImpl* value, bool is_moved) noexcept {
  auto owned = Ref<TensorImpl>::adopt(value);
  StoreJournal* const journal = detail::thread_state.stores;
  bool needs_entry = journal != nullptr;
  Tensor* target = this;
  for (; target->is_marked(); target = &target->behind_mark()) {
    needs_entry = needs_entry && (target->word() == slot_word ||
                                  StoreJournal::entry_of(target->impl_.get()).journal != journal);
  }
  if (target->impl_.get() != value) {
    if (is_watched(target->impl_)) {
      detail::HandleWatch::note_displacement(*target->impl_);
    }
    if (is_moved && is_watched(owned)) {  // As in a swap, which assigns only to emptied variables.
      detail::HandleWatch::note_displacement(*owned);
    }
    if (word() == slot_word && !target->impl_ && journal == nullptr) {
      detail::HandleWatch::note_slot_filled();
    }
  }
  try {
    target = needs_entry && target->impl_.get() != value ? &journal->mark(*target) : target;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // Without an entry it is still found, as a tensor in a container is.
  }
  target->impl_ = std::move(owned);
}

}  // namespace strata

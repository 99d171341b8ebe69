#pragma once

#include <strata/core/tensor.h>

#include <deque>
#include <functional>
#include <optional>

namespace strata::detail {

/// Notes each assignment of a tensor without data, so that it can be undone. A function that runs
/// on fakes would otherwise leave them in its caller's variables and modules.
///
/// A variable that was assigned to holds a mark, which leads to its entry here. So the journal
/// learns of its end, and the entries that are left after a function are those of outside
/// variables.
class StoreJournal {
 public:
  /// Has this thread's assignments go to `journal` while it lives.
  class [[nodiscard]] Scope {
   public:
    explicit Scope(StoreJournal& journal) : outer_(std::exchange(thread_state.stores, &journal)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { thread_state.stores = outer_; }

   private:
    StoreJournal* outer_;
  };

  StoreJournal() = default;
  StoreJournal(const StoreJournal&) = delete;
  StoreJournal& operator=(const StoreJournal&) = delete;
  ~StoreJournal() { close(); }

  /// Puts back what each variable held whose value `is_wanted`. Says whether there was one.
  bool undo(const std::function<bool(const Tensor&)>& is_wanted);
  /// Whether one that was undone had not been read in another place than it was made in.
  [[nodiscard]] bool has_unread_store() const;
  /// Makes the assignments that were undone again.
  void redo();
  /// Leaves each variable its present value, without a mark.
  void close() noexcept;

  /// Tells the places of a program apart.
  size_t (*current_place)() = [] { return size_t{0}; };

 private:
  friend class strata::Tensor;

  struct Entry {
    struct Tensors {
      Tensor now;
      Tensor before;
      Tensor undone;
    };

    const StoreJournal* journal;
    Tensor* variable;
    /// Empty once the variable has died.
    std::optional<Tensors> tensors;
    size_t place = 0;
    bool is_read_elsewhere = false;
  };

  [[nodiscard]] static Entry& entry_of(const TensorImpl* mark) noexcept;
  /// Gives `variable`, which has no mark, an entry. Returns where its value is kept from now on.
  Tensor& mark(Tensor& variable);

  std::deque<Entry> entries_;
};

}  // namespace strata::detail

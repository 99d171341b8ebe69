#pragma once

#include <strata/core/detail/thread_state.h>
#include <strata/dispatch/batch_rule.h>
#include <strata/dispatch/jvp_rule.h>
#include <strata/dispatch/schema.h>
#include <strata/dispatch/shape_rule.h>
#include <strata/dispatch/tag.h>
#include <strata/dispatch/vjp_rule.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

// What a call reads. Registration never edits a table: it publishes a new one.
namespace strata::detail {

struct Table;

class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  /// `mode` is the innermost one of the kernel's key, if any.
  virtual Values call(const Op& op, Arguments args, Mode* mode) const = 0;

  /// False for a kernel that was written for another class of mode.
  [[nodiscard]] virtual bool serves(Mode* /*mode*/) const { return true; }

  /// For a fallback: false if it would only pass this call on, so that a composite may stay whole.
  [[nodiscard]] virtual bool looks_into(Arguments /*args*/) const { return true; }

  /// For the fallback of Fake: whether the decomposition of this call does what the operator's
  /// schema and tags do not declare.
  [[nodiscard]] virtual bool finds_hidden_effects(const Op& /*op*/, Arguments /*args*/) const {
    return false;
  }

  /// The unboxed entry, an `R (*)(const Kernel&, const Op&, const Args&...)`, and the
  /// `signature_tag` of its types. Both are null for a boxed kernel.
  void (*typed_entry)() = nullptr;
  const void* signature = nullptr;

  /// Set for a kernel that passes each pure call on as it is, and only then works on the results:
  /// that work. A typed call can so stay typed beneath it.
  void (*observe)(const Op& op, const Table& table, Arguments args,
                  std::span<Value> results) = nullptr;
  /// The same, unboxed, for one view of one tensor that does not carry the kernel's key.
  void (*observe_view)(const Table& table, TensorImpl& source, Tensor& view) = nullptr;

  bool falls_through = false;
};

struct OpRecord;

struct Table {
  [[nodiscard]] const Kernel* kernel(Key key) const { return kernels[static_cast<size_t>(key)]; }
  [[nodiscard]] bool has_tag(Tag tag) const { return ((tags >> static_cast<int>(tag)) & 1) != 0; }
  [[nodiscard]] bool differentiates_result(size_t index) const {
    return non_differentiable_results.empty() || !lists_as_non_differentiable(index);
  }
  [[nodiscard]] bool has_derivative() const { return vjp != nullptr || jvp != nullptr; }
  [[nodiscard]] bool always_decomposes() const {
    return decomposition != nullptr && decomposition == kernel(Key::composite);
  }
  [[nodiscard]] bool lists_as_non_differentiable(size_t index) const;

  /// Keys that every call of this operator has: Composite, or Autograd for a view.
  KeySet implied;
  /// All keys but those that it falls through.
  KeySet active = KeySet::all();
  /// The keys whose kernel is the operator's own, and not a fallback.
  KeySet own;
  uint32_t tags = 0;
  bool is_defined = false;
  /// The CPU kernel's `signature`, so that one test finds a kernel that is there and fits.
  const void* cpu_signature = nullptr;
  /// For a pure view, that of its Autograd kernel.
  decltype(Kernel::observe_view) observe_view = nullptr;

  const ShapeRule* shape = nullptr;
  /// Set if the shape rule describes one tensor.
  const OnlySpecRule* only_spec = nullptr;
  const VjpRule* vjp = nullptr;
  const JvpRule* jvp = nullptr;
  const BatchRule* batch = nullptr;
  const FlopRule* flops = nullptr;
  /// A composite's definition. It is the kernel of each backend that has none, and at Composite too
  /// unless a kernel or a rule may beat it.
  const Kernel* decomposition = nullptr;
  /// The pure operator whose results this one writes into its arguments.
  const OpRecord* functional = nullptr;
  std::vector<size_t> non_differentiable_results;

  std::array<const Kernel*, key_count> kernels{};
  /// Keeps the kernels and rules above alive.
  std::vector<std::shared_ptr<const void>> owners;
  /// Bit i is set if `functional` takes argument i.
  uint64_t functional_arguments = 0;
};

/// An operator's identity. It is never freed, so a handle can outlive the definition.
struct OpRecord {
  std::atomic<const Table*> table;
  // Bit i stands for argument i.
  uint64_t required_tensors = 0;
  uint64_t written = 0;
  /// For each argument and each result, a bit for each `Value::Kind` that it accepts.
  std::vector<uint32_t> argument_kinds;
  std::vector<uint32_t> result_kinds;
  Schema schema;
  std::string full_name;
};

extern std::atomic<uint64_t> table_epoch;

/// Announces the epoch with a fence, for a thread that is new or that a writer cannot fence.
void announce_with_fence();

/// Keeps every table that this thread loads alive, without a lock. The thread announces the epoch
/// in which its outermost call began, and a replaced table is freed once no thread announces an
/// epoch as old as the replacement. The announcement must be seen before the table is loaded; where
/// the system allows it, the rare writer pays for that fence on behalf of every reader.
class TableGuard {
 public:
  [[gnu::always_inline]] TableGuard()
      : is_outermost_(thread_state.reading_since.load(std::memory_order_relaxed) == 0) {
    if (!is_outermost_) {
      return;
    }
    if (thread_state.is_fenced_by_writers) [[likely]] {
      thread_state.reading_since.store(table_epoch.load(), std::memory_order_release);
      std::atomic_signal_fence(std::memory_order_seq_cst);
    } else {
      announce_with_fence();
    }
  }
  TableGuard(const TableGuard&) = delete;
  TableGuard& operator=(const TableGuard&) = delete;
  ~TableGuard() {
    if (is_outermost_) {
      thread_state.reading_since.store(0, std::memory_order_release);
    }
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): the guard is the permission.
  [[nodiscard]] const Table& load(const OpRecord& op) const { return *op.table.load(); }

 private:
  bool is_outermost_;
};

/// The keys that a call will visit, given those of its arguments.
[[gnu::always_inline]] inline KeySet keys_of_call(const Table& table, KeySet argument_keys) {
  const ThreadKeys& thread = thread_state.keys;
  return ((argument_keys | table.implied | thread.included | thread.modes) - thread.excluded) &
         table.active;
}

}  // namespace strata::detail

#pragma GCC visibility pop

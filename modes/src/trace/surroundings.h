#pragma once

#include <strata/autograd/detail/effect_recorder.h>
#include <strata/core/detail/read_watch.h>
#include <strata/graph/graph.h>

#include <deque>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace strata {

class Tracer;

/// What one call of `trace` does with all that its function captures: tensors, their gradients and
/// optimisers. The function sees its own changes, and they are gone when this ends.
class Surroundings final : public detail::EffectRecorder, detail::ReadWatch {
 public:
  /// Make it before the trace hides the enclosing one.
  Surroundings(Tracer& tracer, Graph graph);
  ~Surroundings() override;

  /// Whether `env` is that of a trace or a body within which this trace runs.
  [[nodiscard]] bool is_enclosing(const ShapeEnv& env) const;

  /// The fake storage for a tensor that becomes `constant`. Those that share memory get the same.
  [[nodiscard]] Storage stand_in_for(Node& constant);

  /// Call before a call is recorded, with its arguments as they came and in the trace's terms.
  void note_call(const Op& op, Arguments given, Arguments args);

  /// Call once the function has returned.
  void finish(Arguments inputs, Arguments results);

  void record_effect(std::string name, std::span<const Tensor> tensors, bool writes,
                     std::function<void(std::span<const Tensor>)> effect) override;
  [[nodiscard]] Tensor record_read(std::string name, const TensorSpec& spec, Device device,
                                   std::function<Tensor()> read) override;
  void record_guard(std::string assumed, std::function<bool()> holds) override;
  void note_deferred_write(const Tensor& tensor) override;
  void note_backward_pass() override;
  void note_requires_grad(const Tensor& tensor, bool requires_grad) override;

 private:
  /// A storage from outside.
  struct Memory {
    Storage outside;
    Storage fake;
    std::vector<Node*> constants = {};
    /// Counted on the storage itself for now, so that the tape refuses what it saved before them.
    uint64_t writes = 0;
    const char* last_writer = nullptr;
    bool has_fake_views = false;
    /// The tape cannot tie a fake view to a real base, so a write gives only one its history.
    bool has_split_history = false;
  };

  [[nodiscard]] Memory* memory_of(const Tensor& fake);
  void note_write(const Tensor& fake, const char* writer);
  void follow_histories(const Op& op, Arguments given, Arguments args);
  void add_guard(std::string refusal, std::function<bool()> holds);
  void guard_leaves();
  void guard_kept_tensors();
  void free_unasked_strides(Arguments inputs, Arguments results) const;
  Node& append(const Op& op, std::vector<Operand> operands, std::vector<ResultSpec> results);

  void hear_layout(SymInt offset) override;
  void hear_elements(const Tensor& tensor) override;
  [[noreturn]] void throw_refusal(const std::string& message) const override;

  Tracer& tracer_;
  Graph graph_;
  std::vector<ShapeEnv> enclosing_;
  std::deque<Memory> memories_;
  /// By either of their storages.
  std::unordered_map<const void*, Memory*> by_storage_;
  detail::HistoryKeeper histories_;
  /// The tensors on which each run calls `requires_grad_`. One that is used before that has whether
  /// it was trained then.
  std::unordered_map<const void*, std::optional<bool>> switched_;
  /// The memory that the host is given to keep, as in a `grad()`, with its version then.
  std::vector<std::pair<Storage, uint64_t>> kept_on_host_;
  std::unordered_map<const void*, Storage> read_on_host_;
  /// A tensor whose history the tape has lost was used.
  std::optional<TensorSpec> lost_history_;
  bool has_backward_pass_ = false;

  /// The offset symbols of inputs whose strides have decided something.
  std::unordered_set<int64_t> decisive_strides_;
  /// The same for whether a composite copies, which shows only if a write follows.
  std::unordered_set<int64_t> consulted_strides_;
};

}  // namespace strata

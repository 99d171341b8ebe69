#pragma once

#include <strata/autograd/detail/packer_scope.h>
#include <strata/core/detail/content_stamp.h>
#include <strata/core/detail/draws.h>
#include <strata/dispatch/detail/module_place.h>
#include <strata/dispatch/op.h>
#include <strata/higher_order/checkpoint.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

// An eager checkpoint runs its function once, and records the calls that reach the kernels.
// Backward repeats those, and never the function, whose captures may be gone by then.
//
// The record follows storages, so views need no entry in it. A *state* is what a storage holds
// after the call that made it or wrote to it, and a tensor is a state with a geometry. Whatever no
// call of the record can make again is *held*.
namespace strata::detail::checkpointing {

/// A tensor that is kept, as the tape would keep it.
class Held {
 public:
  explicit Held(const Tensor& tensor) : tensor_(tensor.shallow_copy()), stamp_(tensor) {}

  /// Throws AutogradError if it has been written to.
  [[nodiscard]] Tensor get() const;

  /// Whether it is `tensor`, which has the same storage, as that is now.
  [[nodiscard]] bool is(const Tensor& tensor) const;

  /// Takes a copy, so that writes no longer reach it.
  void make_private();

  /// Offers it to the thread's saved-tensor hooks, which may be those of an outer checkpoint.
  void pack();

 private:
  Tensor tensor_;
  ContentStamp stamp_;
  Unpacker packed_;
};

/// A tensor that a replay makes.
struct Made {
  size_t state = 0;
  TensorSpec spec;
};

/// Where a replay finds a tensor.
struct Source {
  /// Null if it is `made`.
  std::shared_ptr<Held> held;
  Made made;
};

struct Step {
  struct Input : Source {
    bool is_written = false;
  };

  struct Output {
    Made made;
    Device device;
    /// Among the tensors of the results, or for a write among the inputs.
    size_t position = 0;
    bool is_write = false;
  };

  Op op;
  /// With placeholders for the tensors.
  Values args;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  /// Where the generators stood, if it draws.
  std::vector<DrawMark> draws;
  uint64_t dropout_stream = 0;
  /// The calls of modules that it was made in.
  Ref<ModulePlace> place;
};

/// It does not change once the function has returned, so passes on several threads may share it.
struct Record {
  using Saves = std::vector<std::shared_ptr<const Source>>;

  /// Those that some node still wants.
  [[nodiscard]] Saves live_saves() const;

  /// The positions of the steps that lead to `wanted`, in order.
  [[nodiscard]] std::vector<size_t> steps_for(const Saves& wanted) const;

  /// They stay in place, since a backward pass inside the function adds steps as it repeats others.
  std::deque<Step> steps;
  size_t state_count = 0;
  /// What was saved for backward. Held tensors come by way of the replay too, so that a pass
  /// unpacks each once.
  std::vector<std::weak_ptr<const Source>> saves;
};

/// Whether code other than a kernel has been given a pointer to write through.
[[nodiscard]] inline bool has_user_pointer(const Storage& storage) {
  return storage.impl()->exposure.load() == StorageImpl::Exposure::to_user;
}

/// New memory with the bytes of `storage` from `begin` up to `end`. No mode sees the copy.
[[nodiscard]] Storage copy_bytes(const Storage& storage, int64_t begin, int64_t end);

/// The tensor `saved`. The other saves are made along with it, and left with the current pass.
[[nodiscard]] Tensor recompute(const Record& record, const std::shared_ptr<const Source>& saved);

/// Calls `f`, and has backward recompute what it saves.
[[nodiscard]] std::vector<Tensor> run_recorded(const std::function<std::vector<Tensor>()>& f,
                                               const CheckpointOptions& options);

}  // namespace strata::detail::checkpointing

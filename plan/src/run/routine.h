#pragma once

#include <strata/core/tree.h>

#include <memory>
#include <vector>

#include "run/lifetimes.h"

// A routine is a step that has been prepared for one set of sizes.
namespace strata::planning {

/// Where the buffers of one run are.
struct Frame {
  /// An assignment could look like a change of the caller's variable. See `HandleWatch`.
  void hold(BufferId buffer, Tensor tensor) {
    bases[buffer] = tensor.defined() ? tensor.borrowed_raw_data() : nullptr;
    detail::replace_leaf(tensors[buffer], std::move(tensor));
  }

  /// The first element of each buffer.
  std::vector<std::byte*> bases;
  /// For the shared ones.
  std::vector<Tensor> tensors;
  std::byte* scratch = nullptr;
  Bindings bindings;
  /// While a run is timed, the seconds so far by position.
  double* seconds = nullptr;
};

/// A view whose sizes are known.
struct Place {
  [[nodiscard]] std::byte* in(const Frame& frame) const { return frame.bases[buffer] + offset; }

  BufferId buffer;
  /// In bytes.
  int64_t offset;
};

/// How a loop goes through a stack.
struct RowCursor {
  BufferId row;
  Place first;
  /// In bytes.
  int64_t step;
};

class Routine {
 public:
  Routine() = default;
  Routine(const Routine&) = delete;
  Routine& operator=(const Routine&) = delete;
  virtual ~Routine() = default;

  virtual void run(Frame& frame) = 0;

  /// Runs once for each of `count` rows, of which the frame has the first.
  /// Gives false, having done nothing, unless it has a quicker way than a call for each.
  virtual bool repeat(Frame& /*frame*/, std::span<const RowCursor> /*cursors*/, int64_t /*count*/) {
    return false;
  }

  /// That of its step, or 0.
  size_t position = 0;
};

using RoutinePtr = std::unique_ptr<Routine>;
using Routines = std::vector<RoutinePtr>;

void run_timed(const Routines& routines, Frame& frame);

inline void run_all(const Routines& routines, Frame& frame) {
  if (frame.seconds != nullptr) [[unlikely]] {
    run_timed(routines, frame);
    return;
  }
  for (const RoutinePtr& routine : routines) {
    routine->run(frame);
  }
}

/// A view of a shared buffer, for code that takes tensors.
struct TensorPlace {
  [[nodiscard]] Tensor in(const Frame& frame) const;
  /// Where it lies in the storage of `root`.
  [[nodiscard]] TensorSpec spec_in(const Frame& frame) const;

  Place place;
  /// The buffer that has the tensor.
  BufferId root;
  TensorSpec spec;
  /// Whether it is that very tensor.
  bool is_whole;
};

/// With plain sizes and strides, and no offset.
[[nodiscard]] TensorSpec evaluated(TensorSpec spec, Bindings& bindings);

/// Prepares routines.
class Binder {
 public:
  Binder(const Program& steps, const Lifetimes& lives, Bindings& sizes);

  [[nodiscard]] Routines bind(Block::const_iterator begin, Block::const_iterator end);

  [[nodiscard]] int64_t value(SymInt number) const;
  [[nodiscard]] Dims values(const Shape& numbers) const;
  [[nodiscard]] TensorSpec layout(const TensorSpec& spec) const {
    return evaluated(spec, bindings);
  }
  [[nodiscard]] Place place(const View& view) const;
  [[nodiscard]] TensorPlace tensor_place(const View& view) const;
  [[nodiscard]] int64_t bytes(BufferId buffer) const;

  const Program& program;
  const Lifetimes& lifetimes;
  Bindings& bindings;
  /// The most that any routine needs.
  size_t scratch_bytes = 0;

 private:
  [[nodiscard]] RoutinePtr bind(const Step& step);
  [[nodiscard]] RoutinePtr bind_control(const Step& step);
  void add_births(size_t position, Routines& routines) const;
  void add_deaths(size_t position, Routines& routines) const;

  std::vector<BufferId> roots_;
};

// In kernels.cpp.
[[nodiscard]] RoutinePtr bind_task(const Step& step, Binder& binder);
[[nodiscard]] RoutinePtr bind_kernel_call(const Step& step, const Binder& binder);
[[nodiscard]] RoutinePtr bind_attention(const Step& step, const Binder& binder);

// In boxed.cpp.
[[nodiscard]] RoutinePtr bind_boxed(const Step& step, const Binder& binder);

/// Gives the literals among `args` the values of their symbols.
void evaluate_literals(Values& args, Bindings& bindings);

/// Whether a kernel can read `tensor` without any layer's help.
[[nodiscard]] inline bool is_plain(const Tensor& tensor) {
  return tensor.keys() - Key::autograd == KeySet(Key::cpu) && tensor.has_data();
}

}  // namespace strata::planning

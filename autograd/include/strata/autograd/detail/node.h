#pragma once

#include <strata/core/stream.h>
#include <strata/dispatch/detail/module_place.h>
#include <strata/dispatch/op.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <vector>

namespace strata::autograd {

struct Node;

/// One output of a node: where a tensor's gradient goes. Null for a tensor that needs none.
struct Edge {
  explicit operator bool() const { return static_cast<bool>(node); }

  detail::Ref<Node> node;
  uint32_t output = 0;
};

/// What the gradient of one output must look like.
struct GradientSpec {
  explicit GradientSpec(const Tensor& value) {
    if (value.defined()) {
      for (const SymInt size : value.sym_sizes()) {
        shape.push_back(size);
      }
      dtype = value.dtype();
      device = value.device();
      if (!device.is_cpu()) [[unlikely]] {
        note_current_stream();
      }
    }
  }

  [[nodiscard]] bool has_shape(const Shape& other) const {
    return std::ranges::equal(shape, other, {}, &SymInt::word, &SymInt::word);
  }

  /// The one that was current on `device` when the output was computed.
  [[nodiscard]] Stream stream() const;

  /// With less room inline than a `Shape`: long tapes are those of small tensors.
  SmallVector<SymInt, 2> shape;
  /// Not inexact for an output that has no gradient.
  DType dtype = DType::boolean;
  Device device;

 private:
  void note_current_stream();

  /// A number fits in the padding, where a handle would make every node larger. 0 is the default.
  uint32_t stream_number_ = 0;
};

/// A tensor's `grad()`.
struct GradSlot {
  /// The gradient, which the current stream may then use, whichever stream computed it.
  [[nodiscard]] const Tensor& read() const;
  /// Takes a gradient that is ready on the current stream, and gives back the old one.
  void swap(Tensor& grad);

  TensorSpec layout;
  Device device;
  /// Whether the tensor has data, which its gradient then needs too.
  bool is_real = true;
  /// The node of a leaf that has stopped requiring grad. Hooks and earlier results still have it.
  detail::Ref<Node> frozen;

 private:
  Tensor grad_;
  Stream writer_;
};

/// Who wants to see the gradients that arrive at a node. See `lock_gradients`.
struct Observers {
  struct Hook {
    uint32_t output;
    std::shared_ptr<const std::function<Tensor(const Tensor&)>> function;
  };

  /// Weak, since a gradient recorded with `create_graph` leads back to this node.
  struct Sink {
    uint32_t output;
    std::weak_ptr<GradSlot> slot;
  };

  /// Null until the first is added. Handles refer to it weakly.
  std::shared_ptr<std::vector<Hook>> hooks;
  std::vector<Sink> sinks;
  /// Earlier nodes whose hooks need these gradients too. They are only compared, and may have died.
  std::vector<const Node*> companions;
};

/// One recorded call, or a leaf.
struct Node final : detail::RefCounted {
  /// Frees in a loop whatever the node leads to, however deep, and through whichever object.
  static void destroy(Node* node) noexcept;

  /// Numbers the node above each of its inputs, which makes the numbers a topological order.
  /// It also notes the `place`.
  void take_sequence_number();

  [[nodiscard]] Observers& observe();

  [[nodiscard]] bool is_leaf() const { return record == nullptr; }
  [[nodiscard]] Op op() const { return Op(*record); }

  bool holds_tensors = false;
  /// Set by the one pass that frees the pullback, before it runs it.
  std::atomic<bool> is_released = false;
  /// Null for a leaf.
  const detail::OpRecord* record = nullptr;
  union {
    uint64_t sequence = 0;
    Node* next_to_destroy;
  };
  /// One for each slot of the operator.
  SmallVector<Edge, 2> inputs;
  SmallVector<GradientSpec, 1> outputs;
  /// Null where there is no rule, and once released.
  std::unique_ptr<Pullback> pullback;
  std::unique_ptr<Observers> observers;
  /// The modules that made the call, or null.
  detail::Ref<detail::ModulePlace> place;
};

}  // namespace strata::autograd

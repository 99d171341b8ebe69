#pragma once

#include <strata/autograd/detail/node.h>
#include <strata/autograd/detail/pass_scope.h>
#include <strata/ops/detail/part_pullbacks.h>

#include <functional>
#include <map>
#include <span>

namespace strata::autograd {

/// Carries gradients back through a graph of nodes, for the tape and for `vjp`. Nodes run by
/// falling sequence number, by when each has all of its gradients. A walk keeps its state to
/// itself, so walks may nest, and may share nodes across threads. The caller keeps the nodes alive.
class BackwardWalk {
 public:
  BackwardWalk(const BackwardWalk&) = delete;
  BackwardWalk& operator=(const BackwardWalk&) = delete;

  /// Adds `grad` to what arrives at `edge`. Errors call it by the number `slot`.
  void send(const Edge& edge, Tensor grad, size_t slot);

  /// Visits each node that is sent a gradient. It works on the current streams, after the work that
  /// the nodes' own streams have now and before what those are given later.
  void run();

 protected:
  /// Unless it `retains_graph`, it frees what each node saved.
  explicit BackwardWalk(bool retains_graph) : retains_graph_(retains_graph) {}
  ~BackwardWalk() = default;

 private:
  struct Later {
    bool operator()(const Node* a, const Node* b) const {
      return a->sequence != b->sequence ? a->sequence > b->sequence : std::less<>()(a, b);
    }
  };

  using OutputGrads = SmallVector<Tensor, 1>;

  /// Is shown the gradients of a node's outputs before its pullback runs, and may replace them.
  virtual void arrive(Node& node, std::span<Tensor> grads) = 0;

  /// Whether the walk goes on along `edge`, which is not null.
  [[nodiscard]] virtual bool follows(const Edge& /*edge*/) const { return true; }

  void wait_for_forward(Stream stream);
  void pull_back(Node& node, std::span<Tensor> grads, const Needs& needs);
  /// Does the pullback's work without a new gradient for the whole first input, and says whether it
  /// could.
  bool run_in_place(const Node& node, std::span<Tensor> grads, const Needs& needs,
                    Gradients& unsent);
  /// Sends the gradient of a node that read a small part of its input by adding it to that part of
  /// the input's total. Says whether it could.
  bool send_in_place(const Node& node, const Tensor& grad);
  /// Null unless `edge` leads to a view that would run next, and whose gradient nobody looks at.
  [[nodiscard]] const detail::ViewPullback* as_passing_view(const Edge& edge) const;

  PassScope pass_;
  bool retains_graph_;
  /// Those that nodes were recorded on, but for the current ones.
  std::vector<Stream> forward_streams_;
  std::map<Node*, OutputGrads, Later, detail::PoolAllocator<std::pair<Node* const, OutputGrads>>>
      pending_;
};

/// Whether nothing else can see the elements of `tensor`, so that it may be written or kept.
[[nodiscard]] bool is_exclusive(const Tensor& tensor);

/// Whether a pure call that updates `whole` with `part` may be made in place instead: no mode would
/// see it, nothing else sees the elements, and the tape would record the same.
[[nodiscard]] bool may_update_in_place(const Tensor& whole, const Tensor& part);

/// `total + term`, in the memory of `total` where nobody can tell. Modes are shown the pure call.
[[nodiscard]] Tensor accumulate(const Tensor& total, const Tensor& term);

}  // namespace strata::autograd

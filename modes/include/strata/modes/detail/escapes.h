#pragma once

#include <strata/core/detail/store_journal.h>
#include <strata/modes/trace.h>

#include <memory>
#include <utility>
#include <vector>

namespace strata::detail {

class LiveFakes;

/// What a captured function has left outside itself: *stores*, which are assignments to variables
/// and can be undone, and *leftovers*, which are fakes such as those that it appended to a vector.
/// Once this has died, no variable holds a fake.
class Escapes {
 public:
  Escapes();
  Escapes(const Escapes&) = delete;
  Escapes& operator=(const Escapes&) = delete;
  ~Escapes() { (void)discard(); }

  /// Call when a graph may keep a C++ function that holds fakes, which then count as no leftovers.
  static void note_closure();

  /// For the tracer, which enters each fake that it tracks.
  [[nodiscard]] const std::shared_ptr<LiveFakes>& live() const { return live_; }

  /// Runs `f`, whose fakes belong to `env`, and undoes its stores, also if it throws.
  void undoing_stores(const ShapeEnv& env, const std::function<void()>& f);
  [[nodiscard]] bool has_stores() const { return has_stores_; }

  /// Whether a kernel beneath the tracer stored one of its fakes, for which the graph has no value.
  [[nodiscard]] bool has_untracked_store() const { return has_untracked_store_; }
  /// Whether a capture inside the function has discarded leftovers, which stay in their containers.
  [[nodiscard]] bool has_inner_leftovers() const { return has_inner_leftovers_; }

  /// Call before `undoing_stores`, for `has_only_scratch`.
  void follow_modules();
  /// Whether each store was read by another module than made it.
  [[nodiscard]] bool has_only_scratch() const {
    return has_stores_ && !journal_.has_unread_store();
  }
  /// Runs `f` while the variables hold the fakes again, and from then on counts no stores.
  void excuse_stores(const ShapeEnv& env, const std::function<void()>& f);

  /// Throws TraceError if the function that was traced to `graph` has left anything outside.
  void refuse(const Graph& graph);

  /// Each fake that is alive, and what it stands for. Ask once the tracer has died.
  [[nodiscard]] std::vector<std::pair<Tensor, Port>> all() const;

  /// Turns `fake` into `value` for all who hold it.
  void realize(const Tensor& fake, const Tensor& value);
  /// Makes the stores again, once their fakes are real.
  void redo_stores();

  /// Leaves the stores undone, and empties each leftover that does not follow from literals alone.
  /// Says if there were any leftovers.
  [[nodiscard]] bool discard() noexcept;

  /// Whether the graph holds a hook of the function's.
  bool has_hook = false;

 private:
  StoreJournal journal_;
  std::shared_ptr<LiveFakes> live_;
  uint64_t closures_before_;
  bool has_stores_ = false;
  bool has_untracked_store_ = false;
  bool has_inner_leftovers_ = false;
};

/// `trace_boxed` for a caller that sees to the `escapes`.
void trace_into(Graph& graph, const BoxedFunction& f, Arguments examples,
                const std::vector<bool>& is_size, const TraceOptions& options, Escapes& escapes);

}  // namespace strata::detail

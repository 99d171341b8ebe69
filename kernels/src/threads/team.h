#pragma once

// A *team* is a thread together with the OpenMP threads that work for it.
namespace strata::cpu {

/// Whether this thread is inside a parallel region, or runs a loop in place of its team.
[[nodiscard]] bool is_in_parallel_loop();

/// While it lasts, a parallel region that this thread opens asks for `threads` and gets exactly
/// that many, provided that it is at most `num_threads()`. Every call of oneDNN needs one: it
/// shares out its work by the number that it asks for, and leaves undone what a missing thread had.
class TeamScope {
 public:
  explicit TeamScope(int threads);
  ~TeamScope();
  TeamScope(const TeamScope&) = delete;
  TeamScope& operator=(const TeamScope&) = delete;

 private:
  int threads_before_;
  bool was_dynamic_;
};

/// Has OpenMP's threads sleep rather than spin for a while, if those of this thread's team have had
/// to share their cores lately. `threads` is its size. Most calls only read the clock.
void adapt_waiting_to_load(int threads);

}  // namespace strata::cpu

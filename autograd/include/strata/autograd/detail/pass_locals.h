#pragma once

#include <map>
#include <memory>

namespace strata::autograd {

/// Lasts for one backward pass, of the tape or of a transform, on the thread that runs it.
class [[nodiscard]] PassLocals {
 public:
  PassLocals();
  PassLocals(const PassLocals&) = delete;
  PassLocals& operator=(const PassLocals&) = delete;
  ~PassLocals();

  /// This thread's innermost, or null.
  [[nodiscard]] static PassLocals* current();

  /// What `owner` keeps from one of its hooks to the next. It dies with the pass, so passes share
  /// nothing, and a gradient in it cannot keep its own graph alive.
  template <class State>
  [[nodiscard]] State& state_of(const std::shared_ptr<const void>& owner) {
    std::shared_ptr<void>& state = states_[owner];
    if (!state) {
      state = std::make_shared<State>();
    }
    return *static_cast<State*>(state.get());
  }

 private:
  PassLocals* outer_;
  std::map<std::shared_ptr<const void>, std::shared_ptr<void>> states_;
};

}  // namespace strata::autograd

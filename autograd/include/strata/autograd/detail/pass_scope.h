#pragma once

#include <strata/autograd/phase.h>
#include <strata/core/detail/content_stamp.h>
#include <strata/core/tensor.h>

#include <memory>
#include <unordered_map>
#include <vector>

namespace strata::autograd {

/// Marks the thread during one backward pass, and holds the saved tensors that are computed ahead
/// of their use. They belong to the pass and not to the graph, so that passes share nothing, and a
/// retained graph grows no larger.
class [[nodiscard]] PassScope {
 public:
  PassScope();
  PassScope(const PassScope&) = delete;
  PassScope& operator=(const PassScope&) = delete;
  ~PassScope();

  /// This thread's innermost, or null.
  [[nodiscard]] static PassScope* current();

  void keep(std::shared_ptr<const void> key, Tensor tensor);

  /// What is kept under `key`, or an undefined tensor. It stays until `drop_used`, since one
  /// pullback may ask several times.
  [[nodiscard]] Tensor use(const void* key);

  void drop_used() {
    for (; !used_.empty(); used_.pop_back()) {
      ready_.erase(used_.back());
    }
  }

 private:
  struct Ready {
    /// Keeps its address from being used again.
    std::shared_ptr<const void> key;
    detail::ContentStamp stamp;
    Tensor tensor;
  };

  detail::PhaseScope phase_{Phase::backward};
  PassScope* outer_;
  std::unordered_map<const void*, Ready> ready_;
  std::vector<const void*> used_;
};

}  // namespace strata::autograd

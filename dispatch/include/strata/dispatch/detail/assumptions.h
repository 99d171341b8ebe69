#pragma once

#include <strata/core/tensor.h>

#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace strata::detail {

/// Ends a trace that no plan could stand for. It is no `Error`, so that the traced function's own
/// handlers let it by.
class NotRepeatable : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// Gathers, while it lives, what a function that is being compiled on this thread has learnt from
/// elsewhere than its arguments. Unlike a trace, the compiler can always fall back on the function
/// itself, so it refuses whatever a graph would freeze.
class [[nodiscard]] Assumptions {
 public:
  Assumptions();
  Assumptions(const Assumptions&) = delete;
  Assumptions& operator=(const Assumptions&) = delete;
  ~Assumptions();

  /// Null unless this thread is compiling.
  [[nodiscard]] static Assumptions* current();

  /// The plan serves only while `holds`. Only the first condition on a `subject` counts.
  void add(const void* subject, std::function<bool()> holds);

  /// Throws NotRepeatable if this thread is compiling. Call it before the deed. `what` completes
  /// "the function ...".
  static void refuse(std::string_view what);

  /// `refuse` if `tensor` stands for an argument, whose `grad()` no run would reach.
  static void refuse_for_argument(const Tensor& tensor, std::string_view what);

  std::vector<std::function<bool()>> conditions;
  /// What the function was given.
  std::vector<Tensor> arguments;
  /// The first that was made, should the function have caught it.
  std::string refusal;
  bool has_backward_pass = false;

 private:
  std::unordered_set<const void*> subjects_;
  Assumptions* outer_;
};

}  // namespace strata::detail

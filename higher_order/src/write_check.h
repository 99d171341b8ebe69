#pragma once

#include <strata/higher_order/body.h>

#include <span>
#include <string_view>

// Holding a function to what its operator lets it write.
namespace strata::detail {

/// Lets this thread's functions write in any grad mode while it lives. It is for the rules of a
/// call that writes, which capture its bodies again.
class [[nodiscard]] WritesPermitted {
 public:
  WritesPermitted();
  WritesPermitted(const WritesPermitted&) = delete;
  WritesPermitted& operator=(const WritesPermitted&) = delete;
  ~WritesPermitted();

  [[nodiscard]] static bool is_active();

 private:
  bool outer_;
};

/// Whether grad mode is off, or was when the trace that is under way began.
[[nodiscard]] bool writes_are_permitted();

/// For the functions of one call, which take `count` operands.
class WriteCheck {
 public:
  /// Both must outlive it.
  WriteCheck(const Writable& writable, const OperandNames& names, size_t count)
      : writable_(writable), names_(names), count_(count) {}

  /// Whether the functions may write to anything but their own tensors.
  [[nodiscard]] bool allows_any() const { return allows(0) || allows(count_); }
  [[nodiscard]] bool has_seen_write() const { return has_seen_write_; }

  /// Call before a function that is being captured makes a call that writes. `operands` end in the
  /// stand-ins of the tensors that it captures.
  void admit(std::span<const Tensor> operands, const Op& op, Arguments args);

  /// `f(operands)`, stopped at the first write that is not allowed.
  [[nodiscard]] Tensors run(const TensorFunction& f, std::span<const Tensor> operands) const;

 private:
  class Guard;

  /// Positions from `count_` on stand for captured tensors.
  [[nodiscard]] bool covers(size_t position) const {
    return position < count_ ? position < writable_.operands : writable_.captured;
  }
  [[nodiscard]] bool allows(size_t position) const { return is_permitted_ && covers(position); }
  [[nodiscard]] std::string name_of(size_t position, const Tensor& tensor) const;
  [[noreturn]] void refuse(size_t position, const Tensor& tensor, std::string_view writer) const;

  const Writable& writable_;
  const OperandNames& names_;
  size_t count_;
  bool is_permitted_ = writes_are_permitted();
  bool has_seen_write_ = false;
};

}  // namespace strata::detail

#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "builtin.h"

// How the C++ functions of the less common operators make their calls. `call` instantiates the
// typed path for each signature, and inlines it into each function. These share one boxed path, so
// a function compiles to little more than a jump.
namespace strata {

/// A built-in operator that is looked up on first use.
class LazyOp {
 public:
  explicit constexpr LazyOp(std::string_view name) : name_(name) {}

  /// The first call throws SchemaError unless the schema has these `results`.
  [[nodiscard]] Values call(Arguments args, std::span<const detail::CppType> results);

  /// Writes the results to the tensors that `args` starts with, and gives those. It calls the `out`
  /// overload that matches this operator's schema. Throws DispatchError if there is none.
  [[nodiscard]] Values call_out(Values& args, std::span<const detail::CppType> results);

 private:
  std::string_view name_;
  /// What `call` calls, or what `call_out` does: a function uses only one of them.
  std::atomic<const detail::OpRecord*> found_ = nullptr;
};

// Each appends the schema's arguments that a C++ argument stands for. The values refer to it.
void box_argument(Values& args, const TensorOptions& options);
void box_argument(Values& args, std::string_view text);
void box_argument(Values& args, std::array<bool, 3> mask);

template <class T>
[[gnu::noinline]] void box_argument(Values& args, const T& argument) {
  if constexpr (std::is_enum_v<T> && !std::is_constructible_v<Value, T>) {
    args.emplace_back(static_cast<int64_t>(argument));
  } else {
    args.push_back(Value::borrow(argument));
  }
}

/// For a schema in which None, and not always an empty list, stands for all dimensions.
[[nodiscard]] std::optional<Dims> dims_or_none(const DimList& dim);

template <class R, bool WritesOut, class... Args>
[[gnu::noinline]] R box_and_call(LazyOp& op, const Args&... args) {
  Values boxed;
  (box_argument(boxed, args), ...);
  if constexpr (WritesOut) {
    return detail::unbox_results<R>(op.call_out(boxed, detail::result_types<R>()));
  } else {
    return detail::unbox_results<R>(op.call(boxed, detail::result_types<R>()));
  }
}

template <OpName Name, class R = Tensor, class... Args>
R call_boxed(const Args&... args) {
  static constinit LazyOp op(Name.view());
  return box_and_call<R, false>(op, args...);
}

/// `Name` is the functional operator, and `args` starts with a tensor for each of its results.
template <OpName Name, class R = Tensor, class... Args>
R call_out(const Args&... args) {
  static constinit LazyOp op(Name.view());
  return box_and_call<R, true>(op, args...);
}

}  // namespace strata

#pragma once

#include <strata/core/text.h>

#include <exception>
#include <string>
#include <string_view>
#include <utility>

#pragma GCC visibility push(default)

namespace strata {

/// The base of every exception that Strata throws.
///
/// A rule or kernel describes only the argument and its value. The dispatcher adds the operator's
/// name as the exception leaves the call, so one rule can serve many operators.
class Error : public std::exception {
 public:
  explicit Error(std::string message);
  Error(const Error& other);
  Error(Error&& other) noexcept;
  Error& operator=(const Error& other);
  Error& operator=(Error&& other) noexcept;
  ~Error() override;

  template <class First, class... Rest>
  Error(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest)
      : Error(fmt::vformat(format, fmt::make_format_args(first, rest...))) {}

  [[nodiscard]] const char* what() const noexcept override;

  /// The operator whose call failed, such as "aten::mm", or nothing outside a call.
  [[nodiscard]] const std::string& op() const noexcept { return op_; }

  /// The first call names the operator that failed; later ones name the call it was a part of.
  void attribute_to(std::string_view op);

 private:
  std::string message_;
  std::string op_;
  std::string text_;
};

/// Sizes, strides or ranks do not fit together.
class ShapeError : public Error {
 public:
  using Error::Error;
};

/// An argument has the wrong dtype or the wrong type.
class TypeError : public Error {
 public:
  using Error::Error;
};

/// An index lies outside the dimension that it selects from.
class IndexError : public Error {
 public:
  using Error::Error;
};

/// An argument has the right type but a value that the callee cannot use.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// The elements of a tensor that has none here, such as a fake one, were read or written.
class DataAccessError : public Error {
 public:
  using Error::Error;
};

/// A file cannot be read or written, or does not hold what it should.
class IoError : public Error {
 public:
  using Error::Error;
};

/// Memory for a tensor could not be had.
class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

}  // namespace strata

#pragma GCC visibility pop

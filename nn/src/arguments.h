#pragma once

#include <strata/nn/sizes.h>

#include <string>
#include <string_view>

namespace strata::nn {

/// Checks the arguments of the layer, optimiser or function `owner`. Each check gives the value
/// back, or throws a ValueError that names both.
struct Checks {
  // NOLINTBEGIN(modernize-use-nodiscard): the check may be all that is wanted.
  int64_t size(std::string_view name, int64_t value, int64_t least = 0) const;
  double non_negative(std::string_view name, double value) const;
  double positive(std::string_view name, double value) const;
  double finite(std::string_view name, double value) const;
  /// From 0 to 1.
  double fraction(std::string_view name, double value) const;
  /// Floating or complex, as a parameter must be.
  DType inexact(std::string_view name, DType value) const;
  /// One for each of `rank` dimensions.
  Dims sizes(std::string_view name, const Sizes& given, size_t rank, int64_t least) const;
  // NOLINTEND(modernize-use-nodiscard)

  void divides(std::string_view name, int64_t value, std::string_view whole_name,
               int64_t whole) const;

  /// Unless `holds`, says that the argument "must" do as `rule` says.
  template <class T>
  void require(bool holds, std::string_view name, const T& value, std::string_view rule) const {
    if (!holds) {
      throw ValueError("{}: argument '{}' is {}, but must {}", owner, name, value, rule);
    }
  }

  std::string owner;
};

}  // namespace strata::nn

#include "arguments.h"

#include <algorithm>
#include <cmath>

namespace strata::nn {

int64_t Checks::size(std::string_view name, int64_t value, int64_t least) const {
  if (value < least) {
    require(false, name, value, fmt::format("be at least {}", least));
  }
  return value;
}

double Checks::non_negative(std::string_view name, double value) const {
  require(value >= 0, name, value, "be at least 0");
  return finite(name, value);
}

double Checks::positive(std::string_view name, double value) const {
  require(value > 0, name, value, "be greater than 0");
  return finite(name, value);
}

double Checks::finite(std::string_view name, double value) const {
  require(std::isfinite(value), name, value, "be finite");
  return value;
}

double Checks::fraction(std::string_view name, double value) const {
  require(value >= 0 && value <= 1, name, value, "lie between 0 and 1");
  return value;
}

DType Checks::inexact(std::string_view name, DType value) const {
  require(is_inexact(value), name, value, "be floating or complex");
  return value;
}

Dims Checks::sizes(std::string_view name, const Sizes& given, size_t rank, int64_t least) const {
  const Dims& values = given.values;
  require(values.size() == 1 || values.size() == rank, name, values,
          rank == 1 ? "be one number" : fmt::format("be one number or {}", rank));
  require(std::ranges::all_of(values, [&](int64_t value) { return value >= least; }), name, values,
          fmt::format("hold nothing less than {}", least));
  return values.size() == rank ? values : Dims(rank, values[0]);
}

void Checks::divides(std::string_view name, int64_t value, std::string_view whole_name,
                     int64_t whole) const {
  require(whole % size(name, value, 1) == 0, name, value,
          fmt::format("divide '{}', which is {}", whole_name, whole));
}

}  // namespace strata::nn

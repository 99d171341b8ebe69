#pragma once

#include <strata/autograd/autograd.h>

#include <string>

namespace strata::detail {

/// The hook of `forbid_gradient`. A trace knows it by its type, and records that call again.
struct GradientRefusal {
  [[noreturn]] Tensor operator()(const Tensor& /*grad*/) const {
    throw AutogradError("{}", reason);
  }

  std::string reason;
};

}  // namespace strata::detail

#pragma once

#include <strata/runtime.h>
#include <strata/testing/matchers.h>

#include <string>

#include "kernels/bugs.h"

namespace strata {

using gallery::Bug;

/// What a kernel's author would hand to opcheck.
struct Subject {
  std::string op;
  Sample sample;
  OpcheckOptions options = {};
};

/// The fixture of a family of kernels, which defines its operators in `lib`.
class Exhibit : public ::testing::Test {
 protected:
  ~Exhibit() override { gallery::planted = Bug::none; }

  /// Expects the right kernel to pass, and the one with `bug` to fail `check` alone, with `phrase`
  /// in the message. The case and its verdict become properties of the test, from which
  /// benchmarks/torch_opcheck/tabulate_bugs.py puts the same case to PyTorch.
  static void expect_caught(Bug bug, const Subject& subject, Check check,
                            const std::string& phrase);

  [[nodiscard]] Tensor normal(const Shape& shape, DType dtype = DType::float32) const {
    return randn(shape, dtype, generator);
  }

  Library lib{"gallery"};
  Generator generator{1};
};

}  // namespace strata

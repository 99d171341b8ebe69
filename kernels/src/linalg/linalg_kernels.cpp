#include <strata/kernels/copy.h>

#include <algorithm>

#include "linalg/kernels.h"
#include "linalg/matrices.h"
#include "register.h"

namespace strata::cpu {
namespace linalg {
namespace {

/// What `info` means for the function that PyTorch calls `api_name`.
std::string problem_of(std::string_view api_name, int info) {
  const auto mentions = [&](std::string_view word) {
    return api_name.find(word) != std::string_view::npos;
  };
  if (mentions("derivative")) {
    return fmt::format(
        "has no {}: each of its vectors is defined only up to a phase, and the loss depends on "
        "that "
        "phase",
        api_name);
  }
  if (mentions("driver")) {
    return fmt::format(
        "lacks full rank, so vmap cannot batch {}: the shape of its residuals depends on the rank. "
        "Use the default driver, 'gelsy'",
        api_name);
  }
  if (mentions("cholesky_inverse")) {
    return fmt::format("is singular: its diagonal is 0 in column {}, counted from 1", info);
  }
  if (mentions("cholesky")) {
    return fmt::format(
        "is not positive definite, from its leading minor of order {} on. Add to its diagonal, or "
        "call linalg_cholesky_ex, which reports this in 'info'",
        info);
  }
  if (mentions("solve") || mentions("inv") || mentions("lu") || mentions("ldl")) {
    return fmt::format(
        "is singular{}: {} found no pivot for column {}, counted from 1. The _ex form reports this "
        "in 'info'",
        mentions("ldl") ? " or not finite" : "", api_name, info);
  }
  return fmt::format("made {} fail with code {}", api_name, info);
}

void check_errors(const Tensor& info, const std::string& api_name, bool /*is_matrix*/) {
  const Tensor codes = contiguous(info);
  const int* const first = codes.borrowed_data<int32_t>();
  const int* const end = first + codes.numel();
  if (const int* const bad = std::find_if(first, end, [](int code) { return code != 0; });
      bad != end) {
    refuse_matrix(info.sizes(), bad - first, problem_of(api_name, std::max(*bad, 1)));
  }
}

}  // namespace
}  // namespace linalg

void register_linalg_kernels(Library& lib) {
  lib.extend("strata::potrf").kernel(Key::cpu, linalg::potrf);
  lib.extend("strata::getrf").kernel(Key::cpu, linalg::getrf);
  lib.extend("strata::gesv").kernel(Key::cpu, linalg::gesv);
  lib.extend("strata::trsm").kernel(Key::cpu, linalg::trsm);
  lib.extend("strata::sytrf").kernel(Key::cpu, linalg::sytrf);
  lib.extend("strata::pivot_permutation").kernel(Key::cpu, linalg::pivot_permutation);
  lib.extend("strata::least_squares").kernel(Key::cpu, linalg::least_squares);
  lib.extend("aten::geqrf").kernel(Key::cpu, linalg::geqrf);
  lib.extend("aten::linalg_qr").kernel(Key::cpu, linalg::qr);
  lib.extend("aten::linalg_eig").kernel(Key::cpu, linalg::eig);
  lib.extend("aten::_linalg_eigvals").kernel(Key::cpu, linalg::eigvals);
  lib.extend("aten::_linalg_eigh").kernel(Key::cpu, linalg::eigh);
  lib.extend("aten::_linalg_svd").kernel(Key::cpu, linalg::svd);
  lib.extend("aten::_linalg_check_errors").kernel(Key::cpu, linalg::check_errors);
}

}  // namespace strata::cpu

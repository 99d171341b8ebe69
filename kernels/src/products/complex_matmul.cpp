// Complex products, as real ones of twice the size that take just as many multiplications.
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "products/matmul.h"
#include "support/elementwise.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

/// Each row with its real and imaginary parts in turn.
Tensor interleaved_rows(const Tensor& x) { return flatten(parts_of(x), -2); }

/// Each row of `b`, and beneath it that row times i, interleaved.
Tensor with_turned_rows(const Tensor& b) {
  Shape shape = b.sym_sizes();
  shape.insert(shape.end() - 1, 2);
  const Tensor rows = Tensor::allocate({shape, b.dtype()});
  copy_elements(select(rows, -2, 0), b);
  const Tensor plain = parts_of(select(rows, -2, 0));
  const Tensor turned = parts_of(select(rows, -2, 1));
  copy_(select(turned, -1, 0), -select(plain, -1, 1));
  copy_(select(turned, -1, 1), select(plain, -1, 0));
  return flatten(interleaved_rows(rows), -3, -2);
}

}  // namespace

void complex_matmul(const Tensor& addend, const Tensor& a, const Tensor& b, const Scalar& beta,
                    const Scalar& alpha, const Tensor& out) {
  if (b.numel() <= 2 * (a.numel() + out.numel())) {
    matmul({}, interleaved_rows(a), with_turned_rows(b), 0, 1, interleaved_rows(out));
  } else {  // The smaller operand is the one to double.
    const Tensor flipped = Tensor::allocate({transpose(out, -2, -1).sym_sizes(), out.dtype()});
    matmul({}, interleaved_rows(transpose(b, -2, -1)), with_turned_rows(transpose(a, -2, -1)), 0, 1,
           interleaved_rows(flipped));
    copy_elements(out, transpose(flipped, -2, -1));
  }
  if (!alpha.is(1)) {
    out.mul_(alpha);
  }
  if (addend.defined()) {
    out.add_(addend, beta);
  }
}

}  // namespace strata::cpu

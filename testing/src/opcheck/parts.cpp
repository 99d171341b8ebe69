#include "parts.h"

#include <strata/core/detail/element_parts.h>
#include <strata/kernels/copy.h>

namespace strata::opchecking {

Tensor parts_of(const Tensor& tensor) {
  return is_complex(tensor.dtype()) ? Tensor(detail::as_real(tensor.spec()), tensor.storage())
                                    : tensor;
}

Tensor from_parts(const Tensor& parts, DType dtype) {
  if (!is_complex(dtype)) {
    return parts.to(dtype);
  }
  Shape shape = parts.sym_sizes();
  shape.pop_back();
  const Tensor whole = Tensor::allocate({shape, dtype}, parts.device());
  parts_of(whole).copy_(parts);
  return whole;
}

Tensor to_double(const Tensor& tensor) {
  return tensor.to(with_precision(tensor.dtype(), DType::float64));
}

std::string element_text(const Tensor& element) {
  const auto number = element.item<std::complex<double>>();
  return is_complex(element.dtype()) ? fmt::format("{:.6}{:+.6}j", number.real(), number.imag())
                                     : fmt::format("{:.6}", number.real());
}

std::string_view part_name(DType dtype, int64_t position) {
  return !is_complex(dtype)  ? ""
         : position % 2 == 0 ? "the real part of "
                             : "the imaginary part of ";
}

}  // namespace strata::opchecking

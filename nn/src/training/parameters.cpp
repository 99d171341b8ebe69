#include "training/parameters.h"

#include <strata/dispatch/key_scope.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/factories.h>

namespace strata::nn {

ParameterSet check_new_group(std::string_view owner, size_t group,
                             const std::vector<Tensor>& parameters, const ParameterSet& members) {
  ParameterSet seen;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = parameters[i];
    const void* const identity = parameter.impl_or_null();
    const char* const fault = !parameter.defined() ? "is undefined"
                              : !parameter.is_leaf()
                                  ? "was computed from others; pass those, or its detach()"
                              : members.contains(identity) || !seen.insert(identity).second
                                  ? "is given twice; list a tied one once"
                                  : nullptr;
    if (fault != nullptr) {
      throw ValueError("{}: parameter {} of group {} {}", owner, i, group, fault);
    }
  }
  return seen;
}

DType buffer_dtype(const Tensor& parameter) {
  const DType dtype = parameter.dtype();
  return is_complex(dtype) || dtype == DType::float64 ? dtype : DType::float32;
}

Tensor new_buffer(const Tensor& parameter) {
  // It lasts as long as the parameter, so it belongs to no `functionalize` that was entered since.
  const ExcludeKeys outside(parameter.keys().has(Key::functionalize) ? KeySet()
                                                                     : KeySet(Key::functionalize));
  return zeros_like(parameter, buffer_dtype(parameter));
}

Tensor real_numbers_of(const Tensor& tensor) {
  return tensor.defined() && is_complex(tensor.dtype()) ? view_as_real(tensor) : tensor;
}

}  // namespace strata::nn

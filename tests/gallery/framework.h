#pragma once

#include <strata/io/dlpack.h>
#include <strata/runtime.h>

// The names under which the kernels know Strata. benchmarks/torch_opcheck/ has those for PyTorch.
namespace gallery {

using strata::BFloat16;
using strata::Dims;
using strata::DType;
using strata::Half;
using strata::parallel_for;
using strata::Tensor;

template <class T>
inline constexpr DType dtype_for = strata::dtype_of<T>;

inline DType type_of(const Tensor& x) { return x.dtype(); }

template <class T>
T* elements(const Tensor& x) {
  return x.data<T>();
}

template <class T>
const T* start_of_storage(const Tensor& x) {
  return reinterpret_cast<const T*>(x.storage().data());
}

inline Tensor uninitialized(const Dims& sizes, DType dtype) { return strata::empty(sizes, dtype); }

inline Tensor wrap(void* data, const Dims& sizes, DType dtype) {
  return strata::from_blob(data, strata::TensorSpec(strata::Shape(sizes), dtype));
}

inline Tensor through_dlpack(const Tensor& x) { return strata::from_dlpack(strata::to_dlpack(x)); }

}  // namespace gallery

#pragma once

#include <ATen/DLConvertor.h>
#include <ATen/Parallel.h>

// The names under which the gallery's kernels know PyTorch. tests/gallery/ has those for Strata.
namespace gallery {

using at::BFloat16;
using at::Half;
using at::Tensor;
using Dims = at::IntArrayRef;
using DType = at::ScalarType;

template <class T>
inline constexpr DType dtype_for = c10::CppTypeToScalarType<T>::value;

inline DType type_of(const Tensor& x) { return x.scalar_type(); }

template <class T>
T* elements(const Tensor& x) {
  if constexpr (std::is_const_v<T>) {
    return x.const_data_ptr<std::remove_const_t<T>>();
  } else {
    return x.mutable_data_ptr<T>();
  }
}

template <class T>
const T* start_of_storage(const Tensor& x) {
  return static_cast<const T*>(x.storage().data());
}

inline Tensor uninitialized(Dims sizes, DType dtype) { return at::empty(sizes, dtype); }

inline Tensor wrap(void* data, Dims sizes, DType dtype) {
  return at::from_blob(data, sizes, dtype);
}

inline Tensor through_dlpack(const Tensor& x) { return at::fromDLPack(at::toDLPack(x)); }

template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  at::parallel_for(0, count, grain, body);
}

}  // namespace gallery

#pragma once

#include <strata/core/tensor.h>

#include <Eigen/Core>
#include <concepts>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

// Tensors as Eigen's matrices, vectors and arrays, and back, without copying. It needs Eigen 3.4 or
// later on the include path, so <strata/strata.h> leaves it out.
//
//     Eigen::MatrixXf inverse = to_eigen<const Eigen::MatrixXf>(a).inverse();
//     Tensor b = from_eigen(std::move(inverse));
//
// What Eigen does with the elements bypasses the dispatcher: no mode sees it, and no gradient flows
// through it.
namespace strata {

namespace detail {

/// Eigen's half types have the bits of Strata's.
template <class T>
using ElementOfEigen =
    std::conditional_t<std::is_same_v<T, Eigen::half>, Half,
                       std::conditional_t<std::is_same_v<T, Eigen::bfloat16>, BFloat16, T>>;

using EigenStride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;

template <class Dense>
void check_mappable(const Tensor& self) {
  constexpr DType dtype = dtype_of<ElementOfEigen<typename Dense::Scalar>>;
  constexpr bool is_vector = Dense::IsVectorAtCompileTime != 0;
  if (!self.device().is_cpu()) {
    throw DataAccessError("to_eigen: argument 'self' is on {}, which Eigen cannot read; call cpu()",
                          self.device());
  }
  if (self.dtype() != dtype) {
    throw TypeError(
        "to_eigen: argument 'self' is {}, but the Eigen type holds {}; convert it with to()",
        self.dtype(), dtype);
  }
  if (self.dim() != (is_vector ? 1 : 2)) {
    throw ShapeError("to_eigen: argument 'self' has shape {}, but an Eigen {}; reshape it",
                     self.sym_sizes(),
                     is_vector ? "vector has one dimension" : "matrix has two dimensions");
  }
  const auto require_size = [&](int64_t dim, int64_t fixed) {
    if (fixed != Eigen::Dynamic && self.size(dim) != fixed) {
      throw ShapeError(
          "to_eigen: argument 'self' has shape {}, but the Eigen type has size {} along dim {}",
          self.sym_sizes(), fixed, dim);
    }
  };
  require_size(0, is_vector ? int{Dense::SizeAtCompileTime} : int{Dense::RowsAtCompileTime});
  if constexpr (!is_vector) {
    require_size(1, Dense::ColsAtCompileTime);
  }
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    if (self.stride(dim) == 0 && self.size(dim) > 1 && self.numel() > 0) {
      throw ShapeError(
          "to_eigen: argument 'self' is {}, which is expanded, and Eigen's Ref takes a stride of 0 "
          "for a dense one; call contiguous()",
          self.spec());
    }
  }
  if (!std::is_const_v<Dense> && self.spec().may_self_overlap()) {
    throw ShapeError(
        "to_eigen: argument 'self' is {}, whose elements may share an address, so it cannot be "
        "written; map it as a const type, or clone() it",
        self.spec());
  }
}

template <class Dense>
Eigen::Map<Dense, Eigen::Unaligned, EigenStride> eigen_map_of(const Tensor& self) {
  check_mappable<Dense>(self);
  using Number = std::conditional_t<std::is_const_v<Dense>, const typename Dense::Scalar,
                                    typename Dense::Scalar>;
  using Held = ElementOfEigen<typename Dense::Scalar>;
  auto* const data = reinterpret_cast<Number*>(
      self.data<std::conditional_t<std::is_const_v<Dense>, const Held, Held>>());
  if constexpr (Dense::IsVectorAtCompileTime != 0) {
    return {data, self.size(0), EigenStride(self.size(0) * self.stride(0), self.stride(0))};
  } else {
    constexpr int64_t outer = Dense::IsRowMajor != 0 ? 0 : 1;
    return {data, self.size(0), self.size(1),
            EigenStride(self.stride(outer), self.stride(1 - outer))};
  }
}

template <class Dense>
TensorSpec spec_of_eigen(const Dense& dense) {
  constexpr DType dtype = dtype_of<ElementOfEigen<typename Dense::Scalar>>;
  if constexpr (Dense::IsVectorAtCompileTime != 0) {
    return {{dense.size()}, {dense.innerStride()}, dtype};
  } else {
    return {{dense.rows(), dense.cols()}, {dense.rowStride(), dense.colStride()}, dtype};
  }
}

}  // namespace detail

/// An `Eigen::Map` that keeps the tensor's storage alive. As with any map, assigning to it writes
/// elements.
template <class Dense>
class EigenMap : public Eigen::Map<Dense, Eigen::Unaligned, detail::EigenStride> {
 public:
  using Map = Eigen::Map<Dense, Eigen::Unaligned, detail::EigenStride>;

  explicit EigenMap(const Tensor& self)
      : Map(detail::eigen_map_of<Dense>(self)), storage_(self.storage()) {}
  EigenMap(const EigenMap&) = default;
  ~EigenMap() = default;

  using Map::operator=;
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment, modernize-use-equals-default): keeps
  // storage_.
  EigenMap& operator=(const EigenMap& other) {
    Map::operator=(other);
    return *this;
  }

  [[nodiscard]] const Storage& storage() const { return storage_; }

 private:
  Storage storage_;
};

/// The elements of `self`, which may be any view but an expanded one, as the Eigen type `Dense`: a
/// tensor of rank 1 for a vector type, and otherwise of rank 2. The map stays valid until `resize_`
/// grows the storage. Blocks and expressions of it own nothing, so they must not outlive both it
/// and the tensor.
///
/// Make `Dense` const if you only read: a map that can write leaves the storage exposed, as
/// `data<T>()` does. Throws TypeError for another dtype, ShapeError for another rank or fixed size,
/// and DataAccessError unless the elements are in the CPU's memory.
///
///     to_eigen<Eigen::MatrixXf>(weights).diagonal().setOnes();
template <class Dense>
[[nodiscard]] EigenMap<Dense> to_eigen(const Tensor& self) {
  return EigenMap<Dense>(self);
}

/// What can be written in place: a matrix or an array that is not const, or a block, a transpose, a
/// map or a `Ref` of one. Any tensor can be written, so pass a copy of anything else, as in
/// `from_eigen(Eigen::MatrixXf(a * b))`.
template <class Dense>
concept WritableEigen =
    (std::remove_cvref_t<Dense>::Flags & Eigen::DirectAccessBit) != 0 && requires(Dense& dense) {
      { dense.data() } -> std::same_as<typename std::remove_cvref_t<Dense>::Scalar*>;
    };

/// A tensor over the elements of `dense`, with its strides: of rank 1 for a vector type, and
/// otherwise of rank 2. It takes over a matrix or an array that is a temporary or is moved in.
/// Otherwise the elements must outlive the tensor and its views, and their owner may not be
/// resized.
template <WritableEigen Dense>
[[nodiscard]] Tensor from_eigen(Dense&& dense) {
  using Bare = std::remove_cvref_t<Dense>;
  if constexpr (!std::is_reference_v<Dense> &&
                std::is_base_of_v<Eigen::PlainObjectBase<Bare>, Bare>) {
    const auto owner = std::make_shared<Bare>(std::forward<Dense>(dense));
    return from_blob(owner->data(), detail::spec_of_eigen(*owner), [owner](void* /*data*/) {});
  } else if constexpr (requires { Storage(dense.storage()); }) {
    // A view of the very storage, so that writes to either tensor raise one version.
    TensorSpec spec = detail::spec_of_eigen(dense);
    const std::ptrdiff_t bytes =
        reinterpret_cast<std::byte*>(dense.data()) - dense.storage().borrowed_data();
    spec.offset = bytes / element_size(spec.dtype);
    return {std::move(spec), dense.storage()};
  } else {
    return from_blob(dense.data(), detail::spec_of_eigen(dense));
  }
}

}  // namespace strata

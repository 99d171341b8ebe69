#pragma once

#include <strata/core/tensor.h>

#include <optional>
#include <string>

// The kernels of the operators of the same names. Each fills the results that follow its arguments.
namespace strata::cpu::linalg {

// factorizations.cpp
void potrf(const Tensor& a, bool upper, Tensor& factor, Tensor& info);
void getrf(const Tensor& a, Tensor& lu, Tensor& pivots, Tensor& info);
void gesv(const Tensor& a, const Tensor& b, Tensor& x, Tensor& info);
void trsm(const Tensor& a, const Tensor& b, bool upper, bool unitriangular, Tensor& x);
void sytrf(const Tensor& a, bool hermitian, Tensor& ld, Tensor& pivots, Tensor& info);
void pivot_permutation(const Tensor& pivots, SymInt rows, bool inverse, Tensor& order);

// orthogonal.cpp
void geqrf(const Tensor& a, Tensor& reflectors, Tensor& tau);
void qr(const Tensor& a, const std::string& mode, Tensor& q, Tensor& r);
void least_squares(const Tensor& a, const Tensor& b, std::optional<double> rcond,
                   const std::string& driver, Tensor& x, Tensor& rank, Tensor& singular_values);

// spectra.cpp
void eigh(const Tensor& a, const std::string& uplo, bool compute_v, Tensor& values,
          Tensor& vectors);
void eig(const Tensor& a, Tensor& values, Tensor& vectors);
void eigvals(const Tensor& a, Tensor& values);
void svd(const Tensor& a, bool full_matrices, bool compute_uv,
         const std::optional<std::string>& driver, Tensor& u, Tensor& s, Tensor& vh);

}  // namespace strata::cpu::linalg

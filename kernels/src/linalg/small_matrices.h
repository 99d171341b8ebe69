#pragma once

#include "linalg/matrices.h"

// Loops for matrices so small that calling LAPACK would cost more than the arithmetic. Each does
// what the routine of its name does, for `count` matrices that are not empty. `pivots` and `info`
// are contiguous.
namespace strata::cpu::linalg {

/// The most rows and columns that these loops take.
inline constexpr int64_t small_order = 12;

/// Reads the lower triangle, and writes all of `factor`.
void small_potrf(DType dtype, int64_t count, const Matrices& a, const Matrices& factor, int* info);

void small_getrf(DType dtype, int64_t count, const Matrices& a, const Matrices& lu, int* pivots,
                 int* info);

void small_gesv(DType dtype, int64_t count, const Matrices& a, const Matrices& b, const Matrices& x,
                int* info);

void small_trsm(DType dtype, int64_t count, const Matrices& a, const Matrices& b, const Matrices& x,
                bool upper, bool unitriangular);

}  // namespace strata::cpu::linalg

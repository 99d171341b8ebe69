#pragma once

#include <cstddef>
#include <type_traits>

#include "linalg/matrices.h"

// LAPACK's Fortran interface, which every implementation has, unlike LAPACKE and its header. All
// arguments are addresses, and the length of each string follows the last of them.
namespace strata::cpu::linalg {

using Int = const int*;
using Flag = const char*;
using Length = size_t;

template <class T>
using Potrf = void(Flag, Int, T*, Int, int*, Length);
template <class T>
using Getrf = void(Int, Int, T*, Int, int*, int*);
template <class T>
using Getrs = void(Flag, Int, Int, const T*, Int, Int, T*, Int, int*, Length);
template <class T>
using Trsm = void(Flag, Flag, Flag, Flag, Int, Int, const T*, const T*, Int, T*, Int, Length,
                  Length, Length, Length);
template <class T>
using Sytrf = void(Flag, Int, T*, Int, int*, T*, Int, int*, Length);
template <class T>
using Geqrf = void(Int, Int, T*, Int, T*, T*, Int, int*);
template <class T>
using Orgqr = void(Int, Int, Int, T*, Int, const T*, T*, Int, int*);
template <class T>
using Gels = void(Flag, Int, Int, Int, T*, Int, T*, Int, T*, Int, int*, Length);

// The complex forms of these take a real workspace too, which `Reals` stands for.
template <class T, class R, class... Reals>
using Gelsy = void(Int, Int, Int, T*, Int, T*, Int, int*, const R*, int*, T*, Int, Reals..., int*);
template <class T, class R, class... Reals>
using Gelsd = void(Int, Int, Int, T*, Int, T*, Int, R*, const R*, int*, T*, Int, Reals..., int*,
                   int*);
template <class T, class R, class... Reals>
using Gesdd = void(Flag, Int, Int, T*, Int, R*, T*, Int, T*, Int, T*, Int, Reals..., int*, int*,
                   Length);
template <class T, class R, class... Reals>
using Syevd = void(Flag, Flag, Int, T*, Int, R*, T*, Int, Reals..., int*, Int, int*, Length,
                   Length);

template <class T>
using RealGeev = void(Flag, Flag, Int, T*, Int, T*, T*, T*, Int, T*, Int, T*, Int, int*, Length,
                      Length);
template <class T, class R>
using ComplexGeev = void(Flag, Flag, Int, T*, Int, T*, T*, Int, T*, Int, T*, Int, R*, int*, Length,
                         Length);

/// The routines for elements of type `T`, under the names of their real forms.
template <class T>
struct Lapack {
  using R = RealOf<T>;
  template <class Real, class Complex>
  using Either = std::conditional_t<is_complex_number<T>, Complex, Real>;

  Potrf<T>* potrf;
  Getrf<T>* getrf;
  Getrs<T>* getrs;
  Trsm<T>* trsm;
  Sytrf<T>* sytrf;
  Sytrf<T>* hetrf;
  Geqrf<T>* geqrf;
  Orgqr<T>* orgqr;
  Gels<T>* gels;
  Either<Gelsy<T, R>, Gelsy<T, R, R*>>* gelsy;
  Either<Gelsd<T, R>, Gelsd<T, R, R*>>* gelsd;
  Either<Gesdd<T, R>, Gesdd<T, R, R*>>* gesdd;
  Either<Syevd<T, R>, Syevd<T, R, R*, Int>>* syevd;
  Either<RealGeev<T>, ComplexGeev<T, R>>* geev;
};

/// The first call may open the library, and throws IoError if it cannot.
template <class T>
[[nodiscard]] const Lapack<T>& lapack();

template <>
const Lapack<float>& lapack();
template <>
const Lapack<double>& lapack();
template <>
const Lapack<std::complex<float>>& lapack();
template <>
const Lapack<std::complex<double>>& lapack();

}  // namespace strata::cpu::linalg

#pragma once

#include <complex>
#include <cstddef>
#include <type_traits>

// LAPACK's Fortran interface, which every implementation has, unlike LAPACKE and its header. All
// arguments are addresses, and the length of each string follows the last of them.
namespace strata::cpu::linalg {

using Int = const int*;
using Flag = const char*;
using Length = size_t;
using C64 = std::complex<float>;
using C128 = std::complex<double>;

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

extern "C" {
Potrf<float> spotrf_;
Potrf<double> dpotrf_;
Potrf<C64> cpotrf_;
Potrf<C128> zpotrf_;

Getrf<float> sgetrf_;
Getrf<double> dgetrf_;
Getrf<C64> cgetrf_;
Getrf<C128> zgetrf_;

Getrs<float> sgetrs_;
Getrs<double> dgetrs_;
Getrs<C64> cgetrs_;
Getrs<C128> zgetrs_;

Trsm<float> strsm_;
Trsm<double> dtrsm_;
Trsm<C64> ctrsm_;
Trsm<C128> ztrsm_;

Sytrf<float> ssytrf_;
Sytrf<double> dsytrf_;
Sytrf<C64> csytrf_, chetrf_;
Sytrf<C128> zsytrf_, zhetrf_;

Geqrf<float> sgeqrf_;
Geqrf<double> dgeqrf_;
Geqrf<C64> cgeqrf_;
Geqrf<C128> zgeqrf_;

Orgqr<float> sorgqr_;
Orgqr<double> dorgqr_;
Orgqr<C64> cungqr_;
Orgqr<C128> zungqr_;

Gels<float> sgels_;
Gels<double> dgels_;
Gels<C64> cgels_;
Gels<C128> zgels_;

Gelsy<float, float> sgelsy_;
Gelsy<double, double> dgelsy_;
Gelsy<C64, float, float*> cgelsy_;
Gelsy<C128, double, double*> zgelsy_;

Gelsd<float, float> sgelsd_;
Gelsd<double, double> dgelsd_;
Gelsd<C64, float, float*> cgelsd_;
Gelsd<C128, double, double*> zgelsd_;

Gesdd<float, float> sgesdd_;
Gesdd<double, double> dgesdd_;
Gesdd<C64, float, float*> cgesdd_;
Gesdd<C128, double, double*> zgesdd_;

Syevd<float, float> ssyevd_;
Syevd<double, double> dsyevd_;
Syevd<C64, float, float*, Int> cheevd_;
Syevd<C128, double, double*, Int> zheevd_;

RealGeev<float> sgeev_;
RealGeev<double> dgeev_;
ComplexGeev<C64, float> cgeev_;
ComplexGeev<C128, double> zgeev_;
}

/// The one of a routine's four forms that takes elements of type `T`.
template <class T>
constexpr auto* pick(auto* for_float, auto* for_double, auto* for_complex64, auto* for_complex128) {
  if constexpr (std::is_same_v<T, float>) {
    return for_float;
  } else if constexpr (std::is_same_v<T, double>) {
    return for_double;
  } else if constexpr (std::is_same_v<T, C64>) {
    return for_complex64;
  } else {
    return for_complex128;
  }
}

}  // namespace strata::cpu::linalg

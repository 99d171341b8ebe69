#include "linalg/lapack_routines.h"

#include <dlfcn.h>
#include <strata/core/detail/stack.h>
#include <strata/core/error.h>

#include <cstring>

namespace strata::cpu::linalg {

using C64 = std::complex<float>;
using C128 = std::complex<double>;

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

// cmake/Lapack.cmake says when the library is opened rather than linked, and why.
#ifdef STRATA_OPENED_LAPACK
namespace {

/// Where the build found it, or else wherever this system keeps a library of that name.
void* open_lapack() {
  for (const char* path : {STRATA_OPENED_LAPACK, std::strrchr(STRATA_OPENED_LAPACK, '/') + 1}) {
    if (void* const library = dlopen(path, RTLD_LAZY | RTLD_LOCAL)) {
      return library;
    }
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  throw IoError("linear algebra needs OpenBLAS; install it. {}", dlerror());
}

/// As if it were linked, a routine that the program already has comes first. The library's own
/// calls would go there too, and two LAPACKs need not agree on how to pass a complex result.
void* find_routine(const char* name) {
  if (void* const present = dlsym(RTLD_DEFAULT, name)) {
    return present;
  }
  static void* const library = [] {
    void* opened = nullptr;
    detail::with_large_stack([&] { opened = open_lapack(); });
    return opened;
  }();
  if (void* const routine = dlsym(library, name)) {
    return routine;
  }
  throw IoError("{} has no routine {}; install an OpenBLAS that includes LAPACK",
                STRATA_OPENED_LAPACK, name);
}

}  // namespace
#define ROUTINE(name) reinterpret_cast<decltype(&(name))>(find_routine(#name))
#else
#define ROUTINE(name) (name)
#endif

template <>
const Lapack<float>& lapack() {
  static const Lapack<float> routines = {
      ROUTINE(spotrf_), ROUTINE(sgetrf_), ROUTINE(sgetrs_), ROUTINE(strsm_), ROUTINE(ssytrf_),
      ROUTINE(ssytrf_), ROUTINE(sgeqrf_), ROUTINE(sorgqr_), ROUTINE(sgels_), ROUTINE(sgelsy_),
      ROUTINE(sgelsd_), ROUTINE(sgesdd_), ROUTINE(ssyevd_), ROUTINE(sgeev_)};
  return routines;
}

template <>
const Lapack<double>& lapack() {
  static const Lapack<double> routines = {
      ROUTINE(dpotrf_), ROUTINE(dgetrf_), ROUTINE(dgetrs_), ROUTINE(dtrsm_), ROUTINE(dsytrf_),
      ROUTINE(dsytrf_), ROUTINE(dgeqrf_), ROUTINE(dorgqr_), ROUTINE(dgels_), ROUTINE(dgelsy_),
      ROUTINE(dgelsd_), ROUTINE(dgesdd_), ROUTINE(dsyevd_), ROUTINE(dgeev_)};
  return routines;
}

template <>
const Lapack<C64>& lapack() {
  static const Lapack<C64> routines = {
      ROUTINE(cpotrf_), ROUTINE(cgetrf_), ROUTINE(cgetrs_), ROUTINE(ctrsm_), ROUTINE(csytrf_),
      ROUTINE(chetrf_), ROUTINE(cgeqrf_), ROUTINE(cungqr_), ROUTINE(cgels_), ROUTINE(cgelsy_),
      ROUTINE(cgelsd_), ROUTINE(cgesdd_), ROUTINE(cheevd_), ROUTINE(cgeev_)};
  return routines;
}

template <>
const Lapack<C128>& lapack() {
  static const Lapack<C128> routines = {
      ROUTINE(zpotrf_), ROUTINE(zgetrf_), ROUTINE(zgetrs_), ROUTINE(ztrsm_), ROUTINE(zsytrf_),
      ROUTINE(zhetrf_), ROUTINE(zgeqrf_), ROUTINE(zungqr_), ROUTINE(zgels_), ROUTINE(zgelsy_),
      ROUTINE(zgelsd_), ROUTINE(zgesdd_), ROUTINE(zheevd_), ROUTINE(zgeev_)};
  return routines;
}

#undef ROUTINE

}  // namespace strata::cpu::linalg

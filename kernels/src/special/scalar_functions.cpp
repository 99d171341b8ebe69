// The loops of the special functions that are computed an element at a time, in float64.
#include <cmath>

#include "pointwise/kernel.h"
#include "pointwise/special_math.h"
#include "special/boost_math.h"
#include "special/registration.h"
#include "special/scalar_loop.h"

namespace strata::cpu {
namespace {

// All share one pair of loops, which call their formulas through pointers.

template <double (*Formula)(double, double)>
void binary_scalar_loop(const Block& block) {
  map_in_double(block, Formula);
}

template <double (*Formula)(double)>
void unary_scalar_loop(const Block& block) {
  map_in_double(block, +[](double x, double) { return Formula(x); });
}

template <double (*Formula)(int, double), int Order>
double of_order(double x) {
  return Formula(Order, x);
}

// The C library has the Bessel functions of the first and second kinds. It takes their limits at
// infinity, where PyTorch gives NaN.

double bessel_j(int order, double x) {
  return std::isinf(x) ? NAN : order == 0 ? ::j0(x) : ::j1(x);
}
double bessel_y(int order, double x) {
  return std::isinf(x) ? NAN : order == 0 ? ::y0(x) : ::y1(x);
}

double spherical_bessel_j0(double x) { return x == 0 ? 1 : std::isinf(x) ? 0 : std::sin(x) / x; }

template <double (*Formula)(int, double)>
void register_both_orders(Library& lib, std::string_view zeroth, std::string_view first) {
  register_loop(lib, zeroth, unary_scalar_loop<of_order<Formula, 0>>);
  register_loop(lib, first, unary_scalar_loop<of_order<Formula, 1>>);
}

}  // namespace

void register_scalar_function_loops(Library& lib) {
  register_both_orders<bessel_j>(lib, "special_bessel_j0", "special_bessel_j1");
  register_both_orders<bessel_y>(lib, "special_bessel_y0", "special_bessel_y1");
  register_both_orders<math::bessel_i>(lib, "i0", "special_i1");
  register_both_orders<scaled_bessel_i>(lib, "special_i0e", "special_i1e");
  register_both_orders<math::bessel_k>(lib, "special_modified_bessel_k0",
                                       "special_modified_bessel_k1");
  register_both_orders<scaled_bessel_k>(lib, "special_scaled_modified_bessel_k0",
                                        "special_scaled_modified_bessel_k1");
  register_loop(lib, "special_spherical_bessel_j0", unary_scalar_loop<spherical_bessel_j0>);
  register_loop(lib, "special_airy_ai", unary_scalar_loop<math::airy_ai>);
  register_loop(lib, "strata::airy_ai_slope", unary_scalar_loop<math::airy_ai_slope>);
  register_loop(lib, "special_erfcx", unary_scalar_loop<erfcx>);
  register_loop(lib, "special_log_ndtr", unary_scalar_loop<log_ndtr>);
  register_loop(lib, "special_ndtri", unary_scalar_loop<math::ndtri>);
  register_loop(lib, "igamma", binary_scalar_loop<math::gamma_p>);
  register_loop(lib, "igammac", binary_scalar_loop<math::gamma_q>);
  register_loop(lib, "_standard_gamma_grad", binary_scalar_loop<gamma_quantile_slope>);
  register_loop(lib, "special_zeta", binary_scalar_loop<hurwitz_zeta>);
  register_loop(lib, "strata::zeta_grad", binary_scalar_loop<hurwitz_zeta_slope>);
}

}  // namespace strata::cpu

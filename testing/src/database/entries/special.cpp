// Special functions, draws from seeds, and the primitives of the rarer statistics and layers.
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include "../makers.h"

namespace strata::entries {
namespace {

constexpr Support no_derivatives = {
    .gradient = false, .second_gradient = false, .forward_mode = false};

/// The samples of `maker`, which are differentiated by this argument alone.
Maker by_argument(Maker maker, size_t argument) {
  return [maker = std::move(maker), argument](Sampler& make) {
    Samples samples = maker(make);
    for (Sample& sample : samples) {
      if (const auto& x = sample.args[argument].as<Tensor>(); is_floating(x.dtype())) {
        x.requires_grad_();
      }
    }
    return samples;
  };
}

Samples polynomials(Sampler& make) {
  const auto sample = [&](const Shape& shape, const Tensor& n, int64_t order, const char* family) {
    return Sample{values(make, shape, {-1, 1}), n, order, family};
  };
  return {sample({2, 3}, tensor({0, 1, 4}), 0, "chebyshev_polynomial_t"),
          sample({3}, tensor({{2}, {-1}}), 1, "shifted_chebyshev_polynomial_w"),
          sample({3}, tensor(3), 0, "hermite_polynomial_h"),
          sample({}, tensor({2, 5}), 2, "laguerre_polynomial_l"),
          sample({4}, tensor(4), 0, "legendre_polynomial_p")};
}

Samples seeded_draws(Sampler& make) {
  const auto sample = [&](const Shape& shape, double low, double high) {
    return Sample{make(shape, low, high), make.indices(shape, 1000)};
  };
  return {sample({2, 3}, 0.2, 3), sample({4}, 30, 60), sample({}, 1, 2)};
}

Samples seeded_binomials(Sampler& make) {
  return {{tensor({0, 3, 200}, make.dtype()), make({3}, 0.1, 0.9), make.indices({3}, 1000)},
          {tensor(7, make.dtype()), make({}, 0.1, 0.9), make.indices({}, 1000)}};
}

Samples matrices_of_rows(Sampler& make) {
  return {{values(make, {4, 2})}, {values(make, {2, 3, 3})}, {ones({3, 2}, make.dtype())}};
}

Samples segment_bounds(Sampler& make) {
  return {{tensor({2, 0, 3}, make.dtype()), 5, false, false},
          {tensor({{1, 1}, {0, 3}}, make.dtype()), 4, false, true},
          {tensor({1, 1, 3}, make.dtype()), 4, true, false}};
}

Samples fractional_windows(Sampler& make) {
  return {{values(make, {2, 5, 6}), Dims{2, 3}, Dims{3, 2}, make({2, 2}, 0, 1)},
          {values(make, {3, 4, 4}), Dims{2, 1, 2}, Dims{1, 3, 2}, make({3}, 0, 1)}};
}

/// Padded targets with a repeated label, and targets that lie end to end.
Samples alignments(Sampler& make) {
  const auto scores = [&](const Shape& shape) { return values(make, shape, {-3, 0}); };
  return {{scores({4, 2, 3}), tensor({{1, 1}, {2, 0}}), tensor({4, 3}), tensor({2, 1}), 0, false},
          {scores({3, 3, 3}), tensor({0, 1, 1}), tensor({3, 2, 1}), tensor({2, 0, 1}), 2, true}};
}

}  // namespace

Entries special() {
  const Maker gamma_tail = by_argument(binary(positive, positive), 1);
  return {
      {"aten::i0", unary()},
      {"aten::special_i0e", unary(away_from_zero)},
      {"aten::special_i1", unary()},
      {"aten::special_i1e", unary(away_from_zero)},
      {"aten::special_bessel_j0", unary()},
      {"aten::special_bessel_j1", unary()},
      {"aten::special_bessel_y0", unary(positive)},
      {"aten::special_bessel_y1", unary(positive)},
      {"aten::special_modified_bessel_k0", unary(positive)},
      {"aten::special_modified_bessel_k1", unary(positive)},
      {"aten::special_scaled_modified_bessel_k0", unary(positive)},
      {"aten::special_scaled_modified_bessel_k1", unary(positive)},
      {"aten::special_spherical_bessel_j0", unary()},
      {"aten::special_airy_ai", unary()},
      {"strata::airy_ai_slope", unary()},
      {"aten::special_erfcx", unary({-1, 3})},
      {"aten::special_log_ndtr", unary()},
      {"aten::special_ndtri", unary({0, 1})},
      {"aten::igamma", gamma_tail, floating_dtypes},
      {"aten::igammac", gamma_tail, floating_dtypes},
      {"aten::special_zeta", by_argument(binary({2, 4}, positive), 1)},
      {"strata::zeta_grad", binary({2, 4}, positive), floating_dtypes, no_derivatives},
      {"strata::orthogonal_polynomial", polynomials},

      {"aten::gcd", binary({-12, 12}, {-12, 12}), integer_dtypes},
      {"aten::lcm", binary({-9, 9}, {-9, 9}), integer_dtypes},
      // Its step is that of the dtype.
      {"aten::nextafter", binary(), floating_dtypes, {.widening = false}},
      {"aten::frexp.Tensor", unary({.low = 2.4, .high = 3.6, .is_mirrored = true}),
       floating_dtypes},

      // The gradient of a draw is that of its quantile, which the differences of a rejection
      // sampler do not show.
      {"strata::gamma_from_seeds", seeded_draws, floating_dtypes, no_derivatives},
      {"aten::_standard_gamma_grad", binary(positive, positive), floating_dtypes, no_derivatives},
      {"strata::poisson_from_seeds", seeded_draws, floating_dtypes},
      {"strata::binomial_from_seeds", seeded_binomials, floating_dtypes},

      {"strata::row_order", matrices_of_rows},
      {"strata::segment_numbers", segment_bounds, {DType::int32, DType::int64}},
      // Its windows fall where the dtype's rounding puts them.
      {"strata::fractional_argmax", fractional_windows, floating_dtypes, {.widening = false}},
      {"strata::ctc_forward",
       varying(alignments, "states", {5, 0}),
       floating_dtypes,
       {.second_gradient = false}},
      {"strata::ctc_backward", alignments, floating_dtypes, no_derivatives},
  };
}

}  // namespace strata::entries

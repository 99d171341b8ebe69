// Operators that make tensors, of constants or of random numbers.
#include "../makers.h"

namespace strata::entries {
namespace {

Maker sized() { return with_dtype(fixed({{Dims{2, 3}}, {Dims{}}, {Dims{0, 2}}})); }

Maker like() { return varying(in_formats(), "dtype", {std::nullopt, DType::float64}); }

Maker with_generator(Maker maker) {
  return varying(std::move(maker), "generator", {Generator(7), std::nullopt});
}

Samples checked(Sampler& make) {
  return {{values(make, {2, 3}), -4, 4, "p"}, {values(make, {19}, positive), 0, 10, "std"}};
}

Samples weights_and_fractions(Sampler& make) {
  const auto fractions = [&](const Shape& shape) { return make(shape, 0, 1, DType::float64); };
  return {{values(make, {5}, positive), fractions({7}), true},
          {values(make, {2, 4}, positive), fractions({2, 3}), false}};
}

Samples with_mask(Sampler& make) {
  return {{values(make, {2, 3}), make.mask({2, 3}), 1.25}, {values(make, {}), make.mask({4}), 2.0}};
}

}  // namespace

Entries factories() {
  const Maker below = varying(with_dtype(fixed({{2}})), "size", {Dims{2, 3}, Dims{}});
  const Maker between = with_dtype(fixed({{1, 9, Dims{2, 3}}, {0, 5, Dims{}}}));
  const Maker length = with_dtype(fixed({{5}, {1}, {0}}));
  const Maker rows = with_dtype(fixed({{Dims{2, 5}}, {Dims{3}}, {Dims{2, 0}}}));
  const Maker random_like = varying(in_formats(), "dtype", {std::nullopt, DType::float32});
  return {
      {"aten::empty.memory_format",
       varying(with_dtype(fixed({{Dims{2, 3, 1, 2}}})), "memory_format",
               {std::nullopt, MemoryFormat::channels_last}),
       real_and_complex_dtypes},
      {"aten::empty_strided", with_dtype(fixed({{Dims{2, 3}, Dims{1, 4}}, {Dims{}, Dims{}}})),
       real_and_complex_dtypes},
      {"aten::zeros", sized(), real_and_complex_dtypes},
      {"aten::ones", sized(), real_and_complex_dtypes},
      {"aten::full", varying(sized(), "fill_value", {2, 1.5, true}), real_and_complex_dtypes},
      {"aten::arange.start_step", with_dtype(fixed({{0, 5}, {9, 2, -3}, {0.5, 7.0, 1.5}, {3, 3}})),
       number_dtypes},
      {"aten::empty_like", like(), real_and_complex_dtypes},
      {"aten::zeros_like", like(), real_and_complex_dtypes},
      {"aten::ones_like", like(), real_and_complex_dtypes},
      {"aten::full_like", varying(like(), "fill_value", {2, 1.5, true}), real_and_complex_dtypes},
      // Its argument is a constant, just made from host data.
      {"aten::lift_fresh", unary(), real_and_complex_dtypes, {.gradient = false}},

      {"aten::rand", sized(), inexact_dtypes},
      {"aten::rand.generator", with_generator(sized()), inexact_dtypes},
      {"aten::rand_like", random_like, inexact_dtypes},
      {"aten::rand_like.generator", with_generator(random_like), inexact_dtypes},
      {"aten::randn", sized(), inexact_dtypes},
      {"aten::randn.generator", with_generator(sized()), inexact_dtypes},
      {"aten::randn_like", random_like, inexact_dtypes},
      {"aten::randn_like.generator", with_generator(random_like), inexact_dtypes},
      {"aten::randint", below},
      {"aten::randint.generator", with_generator(below)},
      {"aten::randint.low", between, number_dtypes},
      {"aten::randint.low_generator", with_generator(between), number_dtypes},
      {"aten::randperm", length, number_dtypes},
      {"aten::randperm.generator", with_generator(length), number_dtypes},
      {"strata::permutations", rows, number_dtypes},
      {"strata::permutations.generator", with_generator(rows), number_dtypes},
      {"aten::uniform", with_generator(varying(unary(), "from", {-2.0, 0.0})), inexact_dtypes},
      {"aten::exponential", with_generator(varying(unary(), "lambd", {1.0, 0.25})),
       floating_dtypes},
      {"aten::bernoulli.p", with_generator(varying(unary(), "p", {0.3, 1.0, 0.0}))},
      {"aten::normal.float_float",
       with_generator(with_dtype(fixed({{1.0, 2.0, Dims{2, 3}}, {0.0, 0.5, Dims{}}}))),
       inexact_dtypes},
      // Like `detach`, it passes values on but no gradient.
      {"strata::checked", checked, floating_dtypes, {.gradient = false}},
      {"strata::pick_categories", weights_and_fractions, floating_dtypes},
      {"aten::native_dropout_backward", with_mask, floating_dtypes},
      {"aten::normal_functional",
       with_generator(varying(varying(unary(), "mean", {-2.0, 0.0}), "std", {0.5, 1.0})),
       inexact_dtypes},
  };
}

}  // namespace strata::entries

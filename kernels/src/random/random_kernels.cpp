// Draws from a generator.
#include <strata/core/detail/mask_stream.h>
#include <strata/ops/named_arguments.h>

#include <initializer_list>
#include <numbers>
#include <string_view>

#include "random/categories.h"
#include "random/distributions.h"
#include "register.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

Generator generator_of(const NamedArguments& call) {
  return call.get("generator", default_generator());
}

void draw_uniform(const Tensor& out, const NamedArguments& call) {
  fill_uniform(is_complex(out.dtype()) ? parts_of(out) : out, call.get("from", 0.0),
               call.get("to", 1.0), generator_of(call));
}

void draw_normal(const Tensor& out, const NamedArguments& call) {
  const double mean = call.get("mean", 0.0);
  const double deviation = call.get("std", 1.0);
  if (is_complex(out.dtype())) {  // As in PyTorch, each part has the mean, and half the variance.
    fill_normal(parts_of(out), mean, deviation / std::numbers::sqrt2, generator_of(call));
  } else {
    fill_normal(out, mean, deviation, generator_of(call));
  }
}

void draw_exponential(const Tensor& out, const NamedArguments& call) {
  fill_exponential(out, call.get<double>("lambd"), generator_of(call));
}

void draw_bernoulli(const Tensor& out, const NamedArguments& call) {
  const bool names_generator = call.has("generator");
  fill_bernoulli(out, call.get<double>("p"), generator_of(call),
                 names_generator ? 0 : detail::mask_stream().load());
}

void draw_integer(const Tensor& out, const NamedArguments& call) {
  fill_integers(out, call.get<int64_t>("low"), call.get<int64_t>("high"), generator_of(call));
}

void draw_permutation(const Tensor& out, const NamedArguments& call) {
  const int64_t n = out.size(-1);
  for (int64_t start = 0; start < out.numel(); start += n) {
    fill_permutation(out.make_view({{n}, {1}, out.dtype(), start}), generator_of(call));
  }
}

/// One boxed kernel serves the overloads of a distribution: factories, refills and in-place forms.
void register_draws(Library& lib, void (*draw)(const Tensor& out, const NamedArguments&),
                    std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const OpBuilder<Op> target = lib.extend(name);
    const bool is_in_place = target.schema().arguments[0].is_written();
    target.kernel(Key::cpu, [draw, is_in_place](const Op& op, Arguments args) {
      ShapeContext context(op);
      auto spec = std::get<TensorSpec>(op.result_specs(context, args)[0]);
      const Tensor out = is_in_place ? args[0].as<Tensor>() : Tensor::allocate(spec);
      draw(out, {op, args});
      return Values{out};
    });
  }
}

}  // namespace

void register_random_kernels(Library& lib) {
  register_draws(
      lib, draw_uniform,
      {"rand", "rand.generator", "rand_like", "rand_like.generator", "uniform", "uniform_"});
  register_draws(lib, draw_normal,
                 {"randn", "randn.generator", "randn_like", "randn_like.generator",
                  "normal.float_float", "normal_functional", "normal_"});
  register_draws(lib, draw_exponential, {"exponential", "exponential_"});
  register_draws(lib, draw_bernoulli, {"bernoulli.p", "bernoulli_.float"});
  register_draws(lib, draw_integer,
                 {"randint", "randint.generator", "randint.low", "randint.low_generator"});
  register_draws(
      lib, draw_permutation,
      {"randperm", "randperm.generator", "strata::permutations", "strata::permutations.generator"});
  lib.extend("strata::pick_categories")
      .kernel(Key::cpu, [](const Tensor& self, const Tensor& fractions, bool replacement,
                           Tensor& out) { pick_categories(self, fractions, replacement, out); });
}

}  // namespace strata::cpu

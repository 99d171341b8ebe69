// The primitives that draw from a generator.
#include <strata/kernels/batching.h>
#include <strata/kernels/random.h>
#include <strata/ops/named_arguments.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "builtin.h"
#include "families/in_place.h"
#include "random/probability.h"
#include "support/checks.h"

namespace strata {
namespace {

using MaybeGenerator = std::optional<Generator>;

// ATen has one overload that takes a generator, just before the options, and one that does not.
template <OpName Plain, OpName WithGenerator, class... Leading>
Tensor draw(const TensorOptions& options, const MaybeGenerator& generator,
            const Leading&... leading) {
  const std::optional<Layout> layout;
  const std::optional<bool> pinned;
  return generator ? call<WithGenerator>(leading..., generator, options.dtype, layout,
                                         options.device, pinned)
                   : call<Plain>(leading..., options.dtype, layout, options.device, pinned);
}

template <OpName Plain, OpName WithGenerator>
Tensor draw_like(const TensorOptions& options, const MaybeGenerator& generator,
                 const Tensor& self) {
  const std::optional<Layout> layout;
  const std::optional<bool> pinned;
  const std::optional<MemoryFormat> format;
  return generator ? call<WithGenerator>(self, generator, options.dtype, layout, options.device,
                                         pinned, format)
                   : call<Plain>(self, options.dtype, layout, options.device, pinned, format);
}

/// Validates a draw and describes its result.
using DrawRule = TensorSpec (*)(const NamedArguments&);

/// The result takes what the call does not state from `self`, if there is one.
TensorSpec floating_spec(const NamedArguments& call) {
  const auto self = call.get<Tensor>("self");
  const auto dtype = call.get("dtype", self.defined() ? self.dtype() : default_dtype);
  if (!is_inexact(dtype)) {
    const bool is_stated = call.get<std::optional<DType>>("dtype").has_value();
    throw TypeError("argument '{}' is {}, but must be floating", is_stated ? "dtype" : "self",
                    dtype);
  }
  return self.defined() ? self.spec().like(dtype, call.get("memory_format", MemoryFormat::preserve))
                        : TensorSpec(call.get<Shape>("size"), dtype);
}

TensorSpec uniform_draw_spec(const NamedArguments& call) {
  TensorSpec spec = floating_spec(call);
  const double from = call.get("from", 0.0);
  const double to = call.get("to", 1.0);
  const auto fits = [&](double value) {
    return std::isfinite(value) && Scalar(value).fits(spec.dtype);
  };
  if (from > to || !fits(from) || !fits(to) || !fits(to - from)) {
    throw ValueError(
        "arguments 'from' and 'to' are {} and {}, which is no range of finite {} values", from, to,
        spec.dtype);
  }
  return spec;
}

TensorSpec normal_draw_spec(const NamedArguments& call) {
  if (const double deviation = call.get("std", 1.0); std::isnan(deviation) || deviation < 0) {
    throw ValueError("argument 'std' is {}, but must be at least 0", deviation);
  }
  return floating_spec(call);
}

TensorSpec exponential_draw_spec(const NamedArguments& call) {
  if (const auto rate = call.get<double>("lambd"); std::isnan(rate) || rate <= 0) {
    throw ValueError("argument 'lambd' is {}, but must be positive", rate);
  }
  TensorSpec spec = floating_spec(call);
  require_real(spec.dtype, "self");
  return spec;
}

TensorSpec bernoulli_draw_spec(const NamedArguments& call) {
  require_probability(call.get<double>("p"), "p");
  const auto self = call.get<Tensor>("self");
  require_real(self.dtype(), "self");
  return self.spec().like(self.dtype(), MemoryFormat::preserve);
}

/// Whether `dtype` holds `value` and every integer between it and 0.
bool counts_to(SymInt value, DType dtype) {
  if (value.is_symbolic()) {
    return true;
  }
  const auto within = [&](int digits) {
    return value.word() >= -(int64_t{1} << digits) && value.word() <= int64_t{1} << digits;
  };
  switch (dtype) {
    case DType::boolean: return value.word() == 0 || value.word() == 1;
    case DType::bfloat16: return within(8);
    case DType::float16: return within(11);
    case DType::float32: return within(24);
    case DType::float64: return within(53);
    default: return Scalar(value).fits(dtype);
  }
}

TensorSpec integer_draw_spec(const NamedArguments& call) {
  const auto low = call.get<SymInt>("low");
  const auto high = call.get<SymInt>("high");
  const DType dtype = call.get("dtype", DType::int64);
  require_real(dtype, "dtype");
  if (!expect(low < high)) {
    throw ValueError("argument 'high' is {}, but must be greater than 'low', {}", high, low);
  }
  if (!counts_to(low, dtype) || !counts_to(high - 1, dtype)) {
    throw ValueError("argument 'dtype' is {}, which cannot hold every integer from {} to {}", dtype,
                     low, high - 1);
  }
  return {call.get<Shape>("size"), dtype};
}

TensorSpec permutation_draw_spec(const NamedArguments& call) {
  auto size = call.get("size", Shape{call.get<SymInt>("n")});
  if (size.empty()) {
    throw ShapeError("argument 'size' is [], but needs a last dimension to shuffle along");
  }
  const SymInt n = size.back();
  const DType dtype = call.get("dtype", DType::int64);
  require_real(dtype, "dtype");
  if (!expect(n >= 0)) {
    throw ValueError("argument 'n' is {}, but must be at least 0", n);
  }
  if (!counts_to(sym_max(n - 1, 0), dtype)) {
    throw ValueError("argument 'dtype' is {}, which cannot hold every integer below {}", dtype, n);
  }
  return {std::move(size), dtype};
}

BatchResult draw_batch(const BatchCall& call) {
  const TensorSpec& result = example_result(call);
  Values args(call.args.begin(), call.args.end());
  if (call.randomness == Randomness::same) {
    if (call.dim_of(0)) {  // Only its layout is read.
      const auto& self = call.args[0].as<Tensor>();
      args[0] = empty_strided(result.shape, result.strides, {self.dtype(), self.device()});
    }
    return {call.op.call(args), {std::nullopt}};
  }
  if (args[0].is_tensor()) {
    return batch_like(call);
  }
  const Shape size = with_batch(call.batch_size, result.shape);
  if (const std::optional<size_t> index = call.op.schema().find_argument("size")) {
    args[*index] = size;
    return {call.op.call(args)};
  }
  // `randperm` has no size to extend.
  args[0] = size;
  if (!call.op.schema().find_argument("generator")) {
    args.insert(args.begin() + 1, Value());
  }
  return {get_op("strata::permutations.generator").call(args)};
}

OpBuilder<Op> define_draw(Library& lib, std::string_view schema, DrawRule rule,
                          SourceLocation where = {}) {
  return lib.define(schema, where)
      .shape([rule](ShapeContext& context,
                    Arguments args) { return ResultSpecs{rule({context.op(), args})}; },
             where)
      .batch(draw_batch, where)
      .tag(Tag::random, where);
}

/// Defines the overloads without and with a generator. `name` may carry an overload name.
void define_factory(Library& lib, std::string_view name, std::string_view leading,
                    std::string_view options, DrawRule rule, SourceLocation where = {}) {
  const char separator = name.find('.') == std::string_view::npos ? '.' : '_';
  for (const std::string& schema :
       {fmt::format("{}({}, *, {}) -> Tensor", name, leading, options),
        fmt::format("{}{}generator({}, *, Generator? generator, {}) -> Tensor", name, separator,
                    leading, options)}) {
    define_draw(lib, schema, rule, where).tag(Tag::non_differentiable, where);
  }
}

/// Defines an operator that replaces the elements of `self`, and its in-place form.
void define_refill(Library& lib, std::string_view schema, std::string_view in_place, DrawRule rule,
                   SourceLocation where = {}) {
  const Op functional = define_draw(lib, schema, rule, where)
                            .vjp([](const Tensor& grad) { return zeros_like(grad); }, where)
                            .jvp(from_vjp, where);
  define_written_form(lib, Schema::parse(in_place), functional, where).tag(Tag::random, where);
}

}  // namespace

void define_random_ops(Builtins& libs) {
  Library& lib = libs.aten;
  const std::string placement = "Layout? layout=None, Device? device=None, bool? pin_memory=None";
  const std::string floats = "ScalarType? dtype=None, " + placement;
  const std::string integers = "ScalarType? dtype=4, " + placement;
  const std::string like = floats + ", MemoryFormat? memory_format=None";

  define_factory(lib, "rand", "SymInt[] size", floats, uniform_draw_spec);
  define_factory(lib, "rand_like", "Tensor self", like, uniform_draw_spec);
  define_factory(lib, "randn", "SymInt[] size", floats, normal_draw_spec);
  define_factory(lib, "randn_like", "Tensor self", like, normal_draw_spec);
  define_factory(lib, "randint", "SymInt high, SymInt[] size", integers, integer_draw_spec);
  define_factory(lib, "randint.low", "SymInt low, SymInt high, SymInt[] size", integers,
                 integer_draw_spec);
  define_factory(lib, "randperm", "SymInt n", integers, permutation_draw_spec);
  // A permutation along the last dimension for each position in the others.
  define_factory(libs.strata, "permutations", "SymInt[] size", integers, permutation_draw_spec);

  define_draw(
      lib,
      "normal.float_float(float mean, float std, SymInt[] size, *, Generator? generator=None, " +
          floats + ") -> Tensor",
      normal_draw_spec)
      .tag(Tag::non_differentiable);

  define_refill(
      lib,
      "uniform(Tensor self, float from=0., float to=1., *, Generator? generator=None) -> Tensor",
      "aten::uniform_(Tensor(a!) self, float from=0., float to=1., *, Generator? generator=None) "
      "-> "
      "Tensor(a!)",
      uniform_draw_spec);
  define_refill(lib,
                "normal_functional(Tensor self, float mean=0., float std=1., *, Generator? "
                "generator=None) -> Tensor",
                "aten::normal_(Tensor(a!) self, float mean=0., float std=1., *, Generator? "
                "generator=None) -> Tensor(a!)",
                normal_draw_spec);
  define_refill(lib,
                "exponential(Tensor self, float lambd=1., *, Generator? generator=None) -> Tensor",
                "aten::exponential_(Tensor(a!) self, float lambd=1., *, Generator? generator=None) "
                "-> Tensor(a!)",
                exponential_draw_spec);
  define_refill(lib, "bernoulli.p(Tensor self, float p, *, Generator? generator=None) -> Tensor",
                "aten::bernoulli_.float(Tensor(a!) self, float p=0.5, *, Generator? "
                "generator=None) -> Tensor(a!)",
                bernoulli_draw_spec);
}

Tensor rand(const Shape& size, const TensorOptions& options, const MaybeGenerator& generator) {
  return draw<"aten::rand", "aten::rand.generator">(options, generator, size);
}

Tensor rand_like(const Tensor& self, const TensorOptions& options,
                 const MaybeGenerator& generator) {
  return draw_like<"aten::rand_like", "aten::rand_like.generator">(options, generator, self);
}

Tensor randn(const Shape& size, const TensorOptions& options, const MaybeGenerator& generator) {
  return draw<"aten::randn", "aten::randn.generator">(options, generator, size);
}

Tensor randn_like(const Tensor& self, const TensorOptions& options,
                  const MaybeGenerator& generator) {
  return draw_like<"aten::randn_like", "aten::randn_like.generator">(options, generator, self);
}

Tensor randint(SymInt high, const Shape& size, const TensorOptions& options,
               const MaybeGenerator& generator) {
  return draw<"aten::randint", "aten::randint.generator">(options, generator, high, size);
}

Tensor randint(SymInt low, SymInt high, const Shape& size, const TensorOptions& options,
               const MaybeGenerator& generator) {
  return draw<"aten::randint.low", "aten::randint.low_generator">(options, generator, low, high,
                                                                  size);
}

Tensor randperm(SymInt n, const TensorOptions& options, const MaybeGenerator& generator) {
  return draw<"aten::randperm", "aten::randperm.generator">(options, generator, n);
}

Tensor normal(double mean, double std, const Shape& size, const TensorOptions& options,
              const MaybeGenerator& generator) {
  return call<"aten::normal.float_float">(mean, std, size, generator, options.dtype,
                                          std::optional<Layout>(), options.device,
                                          std::optional<bool>());
}

Tensor uniform_(const Tensor& self, double from, double to, const MaybeGenerator& generator) {
  return call<"aten::uniform_">(self, from, to, generator);
}

Tensor normal_(const Tensor& self, double mean, double std, const MaybeGenerator& generator) {
  return call<"aten::normal_">(self, mean, std, generator);
}

Tensor exponential_(const Tensor& self, double lambd, const MaybeGenerator& generator) {
  return call<"aten::exponential_">(self, lambd, generator);
}

Tensor bernoulli_(const Tensor& self, double p, const MaybeGenerator& generator) {
  return call<"aten::bernoulli_.float">(self, p, generator);
}

Tensor uniform(const Tensor& self, double from, double to, const MaybeGenerator& generator) {
  return call<"aten::uniform">(self, from, to, generator);
}

Tensor normal_functional(const Tensor& self, double mean, double std,
                         const MaybeGenerator& generator) {
  return call<"aten::normal_functional">(self, mean, std, generator);
}

Tensor exponential(const Tensor& self, double lambd, const MaybeGenerator& generator) {
  return call<"aten::exponential">(self, lambd, generator);
}

Tensor bernoulli(const Tensor& self, double p, const MaybeGenerator& generator) {
  return call<"aten::bernoulli.p">(self, p, generator);
}

}  // namespace strata

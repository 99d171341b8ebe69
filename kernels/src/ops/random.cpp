#include <strata/kernels/random.h>

#include "builtin.h"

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

}  // namespace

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

Tensor uniform_(const Tensor& self, double from, double to, const MaybeGenerator& generator) {
  return call<"aten::uniform_">(self, from, to, generator);
}

Tensor normal_(const Tensor& self, double mean, double std, const MaybeGenerator& generator) {
  return call<"aten::normal_">(self, mean, std, generator);
}

Tensor uniform(const Tensor& self, double from, double to, const MaybeGenerator& generator) {
  return call<"aten::uniform">(self, from, to, generator);
}

Tensor normal_functional(const Tensor& self, double mean, double std,
                         const MaybeGenerator& generator) {
  return call<"aten::normal_functional">(self, mean, std, generator);
}

}  // namespace strata

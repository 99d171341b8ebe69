#include "makers.h"

#include <strata/core/promotion.h>
#include <strata/kernels/pointwise.h>

#include <algorithm>

namespace strata::entries {

Tensor values(Sampler& make, const Shape& shape, Domain domain) {
  const Tensor drawn = make(shape, domain.low, domain.high);
  const bool has_sign = make.dtype() != DType::boolean && make.dtype() != DType::uint8;
  return domain.is_mirrored && has_sign ? where(make.mask(shape), drawn, -drawn) : drawn;
}

DType widest_like(const Sampler& make) { return promote_types(make.dtype(), DType::float64); }

Maker unary(Domain self) {
  return [=](Sampler& make) {
    // 19 elements fill a vector of any width, and leave some over.
    return Samples{
        {values(make, {2, 3}, self)}, {values(make, {}, self)}, {values(make, {19}, self)}};
  };
}

Maker binary(Domain self, Domain other) {
  return [=](Sampler& make) {
    // A tensor of rank 0 does not widen the result, even when vmap gives it a dimension.
    Sampler wide(is_inexact(make.dtype()) ? widest_like(make) : make.dtype());
    return Samples{{values(make, {2, 3}, self), values(make, {2, 3}, other)},
                   {values(make, {3}, self), values(make, {2, 1}, other)},
                   {values(make, {4}, self), values(wide, {}, other)},
                   {values(make, {}, self), values(make, {}, other)}};
  };
}

Maker ternary(Domain first, Domain second, Domain third) {
  return [=](Sampler& make) {
    return Samples{
        {values(make, {4}, first), values(make, {4}, second), values(make, {4}, third)},
        {values(make, {2, 3}, first), values(make, {3}, second), values(make, {}, third)},
        {values(make, {}, first), values(make, {2, 1}, second), values(make, {3}, third)}};
  };
}

Maker in_formats() {
  return [](Sampler& make) {
    return Samples{
        {values(make, {2, 3})},
        {values(make, {})},
        Sample{values(make, {2, 3})}.with("memory_format", MemoryFormat::contiguous),
        Sample{values(make, {2, 3, 1, 2})}.with("memory_format", MemoryFormat::channels_last)};
  };
}

Maker along_dim(Domain self) {
  return [=](Sampler& make) {
    return Samples{{values(make, {3, 4}, self), 0},
                   {values(make, {2, 3, 2}, self), 1},
                   {values(make, {2, 5}, self), -1},
                   {values(make, {}, self), 0}};
  };
}

Maker reduction(Domain self) { return varying(along_dim(self), "keepdim", {false, true}); }

Maker reduction_over_dims(Domain self) {
  return [=](Sampler& make) {
    return Samples{{values(make, {3, 4}, self), Dims{1}, false},
                   {values(make, {2, 3, 2}, self), Dims{0, -1}, true},
                   {values(make, {2, 3}, self), Dims{}, false},
                   {values(make, {}, self), Dims{0}, true}};
  };
}

Maker varying(Maker maker, std::string name, std::vector<Value> choices) {
  return [maker = std::move(maker), name = std::move(name),
          choices = std::move(choices)](Sampler& make) {
    const Samples plain = maker(make);
    Samples samples;
    for (size_t i = 0; i < std::max(plain.size(), choices.size()); ++i) {
      samples.push_back(Sample(plain[i % plain.size()]).with(name, choices[i % choices.size()]));
    }
    return samples;
  };
}

Maker with_dtype(Maker maker, std::string name) {
  return [maker = std::move(maker), name = std::move(name)](Sampler& make) {
    return varying(maker, name, {make.dtype()})(make);
  };
}

Maker sometimes_widened(Maker maker) {
  return [maker = std::move(maker)](Sampler& make) {
    return varying(maker, "dtype", {std::nullopt, widest_like(make), std::nullopt})(make);
  };
}

Maker also_complex(Maker maker, std::string name) {
  return [maker = std::move(maker), name = std::move(name)](Sampler& make) {
    Samples samples = maker(make);
    if (is_complex(make.dtype())) {
      std::erase_if(samples[0].keywords, [&](const Keyword& each) { return each.first == name; });
      samples[0].keywords.emplace_back(name, Scalar(std::complex(1.5, -0.5)));
    }
    return samples;
  };
}

Maker fixed(Samples samples) {
  return [samples = std::move(samples)](Sampler& /*make*/) { return samples; };
}

}  // namespace strata::entries

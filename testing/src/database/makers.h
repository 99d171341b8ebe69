#pragma once

#include <strata/testing/op_database.h>

#include <functional>
#include <string>
#include <vector>

#include "builtin_entries.h"

// Samples that many entries share. An entry is a name, its samples, and its dtypes unless it takes
// all the real ones and no other:
//
//     {"aten::log", unary(positive)},
//     {"aten::gelu", varying(unary(), "approximate", {"none", "tanh"}), floating_dtypes},
//     {"aten::t", [](Sampler& make) { return Samples{{values(make, {2, 3})}}; }},
//
// opcheck adds other strides, empty and aliased tensors, and dims counted from the end. It
// differentiates by every floating tensor, or only by those that require grad if some do.
namespace strata::entries {

using Maker = std::function<Samples(Sampler&)>;

inline const DTypes number_dtypes = integer_dtypes | floating_dtypes;
inline const DTypes real_and_complex_dtypes = every_dtype | complex_dtypes;
inline const DTypes number_and_complex_dtypes = number_dtypes | complex_dtypes;
inline const DTypes bit_dtypes = integer_dtypes | DTypes{DType::boolean};

/// Where the elements of an argument lie. Under vmap, opcheck also tries floats 6% nearer to zero.
struct Domain {
  double low = -3;
  double high = 3;
  /// Whether about half of them are negated.
  bool is_mirrored = false;
};

inline constexpr Domain positive = {.low = 0.5, .high = 3};
inline constexpr Domain away_from_zero = {.low = 0.5, .high = 3, .is_mirrored = true};

/// complex128 if a complex dtype is being tried, and otherwise float64.
[[nodiscard]] DType widest_like(const Sampler& make);

/// A tensor of the dtype that is being tried, by default with elements of both signs.
[[nodiscard]] Tensor values(Sampler& make, const Shape& shape, Domain domain = {});

// Tensors of several ranks, which broadcast together.
[[nodiscard]] Maker unary(Domain self = {});
[[nodiscard]] Maker binary(Domain self = {}, Domain other = {});
[[nodiscard]] Maker ternary(Domain first = {}, Domain second = {}, Domain third = {});

/// A tensor, and a `memory_format` that suits it.
[[nodiscard]] Maker in_formats();

/// A tensor and one of its dimensions.
[[nodiscard]] Maker along_dim(Domain self = {});
/// `along_dim`, with `keepdim` both ways.
[[nodiscard]] Maker reduction(Domain self = {});
/// A tensor, a list of its dimensions, and `keepdim`.
[[nodiscard]] Maker reduction_over_dims(Domain self = {});

/// The samples of `maker`, which take `choices` in turn for the argument `name`. They are repeated
/// if there are more choices than samples.
[[nodiscard]] Maker varying(Maker maker, std::string name, std::vector<Value> choices);

/// The samples of `maker`, with the dtype that is being tried for the argument `name`.
[[nodiscard]] Maker with_dtype(Maker maker, std::string name = "dtype");

/// The samples of `maker`, some with float64 or complex128 for the argument `dtype`.
[[nodiscard]] Maker sometimes_widened(Maker maker);

/// The samples of `maker`. In a complex dtype, the first has a complex number for the argument
/// `name`.
[[nodiscard]] Maker also_complex(Maker maker, std::string name);
/// Samples that hold no tensor.
[[nodiscard]] Maker fixed(Samples samples);

}  // namespace strata::entries

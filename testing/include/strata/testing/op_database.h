#pragma once

#include <strata/testing/opcheck.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

// What is known of each operator for testing it: sample arguments, dtypes and what it supports.
//
//     add_op_entry({.op = "demo::scale",
//                   .samples = [](Sampler& make) { return Samples{{make({4, 3}), 2.0}}; },
//                   .dtypes = floating_dtypes});
namespace strata {

using Samples = std::vector<Sample>;
using DTypes = std::vector<DType>;

/// Every real dtype. Most kernels refuse complex numbers, so an entry asks for those by name:
/// `every_dtype | complex_dtypes`.
inline const DTypes every_dtype(real_dtypes.begin(), real_dtypes.end());
inline const DTypes complex_dtypes = {DType::complex64, DType::complex128};
inline const DTypes floating_dtypes = {DType::float16, DType::bfloat16, DType::float32,
                                       DType::float64};
/// Those that have gradients.
inline const DTypes inexact_dtypes = {DType::float16, DType::bfloat16,  DType::float32,
                                      DType::float64, DType::complex64, DType::complex128};
inline const DTypes integer_dtypes = {DType::uint8, DType::int8, DType::int16, DType::int32,
                                      DType::int64};

/// The dtypes of both, as in `floating_dtypes | integer_dtypes`.
[[nodiscard]] DTypes operator|(DTypes some, const DTypes& others);

/// Makes the tensors of samples, the same ones on every run.
class Sampler {
 public:
  explicit Sampler(DType dtype) : dtype_(dtype) {}

  /// The dtype that is being tried.
  [[nodiscard]] DType dtype() const { return dtype_; }

  /// Elements of that dtype, or of `dtype`. Floats, and both parts of a complex number, are uniform
  /// on [low, high), which by default keeps clear of poles and kinks. Integers are uniform from
  /// `low` rounded up to `high`, both included, without those that the dtype cannot hold. Bools are
  /// either.
  [[nodiscard]] Tensor operator()(const Shape& shape, double low = 0.9, double high = 2,
                                  std::optional<DType> dtype = std::nullopt);

  /// int64 positions along a dimension of that size.
  [[nodiscard]] Tensor indices(const Shape& shape, int64_t size);
  [[nodiscard]] Tensor mask(const Shape& shape);

 private:
  DType dtype_;
  Generator generator_{1};
};

/// A check is left out only for an operator that says here that it does not support it.
struct Support {
  bool gradient = true;
  bool second_gradient = true;
  bool forward_mode = true;
  bool vmap = true;
  /// Whether a call means the same in a wider dtype. See `OpcheckOptions::widens`.
  bool widening = true;
};

struct OpEntry {
  /// The one of `dtypes` with the greatest range, floats before integers. It is complex only if
  /// they all are.
  [[nodiscard]] DType widest_dtype() const;

  /// Its full name. It need not be defined until the entry is checked.
  std::string op;
  std::function<Samples(Sampler&)> samples;
  DTypes dtypes = every_dtype;
  Support supports = {};
  Reference reference = {};
};

/// Checks each sample in each dtype, and needs a rule for each derivative that the entry supports.
/// The kernel meets variants in every dtype, and the modes in the widest one, in float32 and in the
/// widest complex one.
[[nodiscard]] OpcheckReport opcheck(const OpEntry& entry, OpcheckOptions options = {});

/// Adds to the process's database, replacing any entry for that operator. Throws ValueError if the
/// entry has no name, no samples or no dtypes.
void add_op_entry(OpEntry entry);

/// The entries whose operators are defined, by name: those of the built-in primitives, of the
/// sample operators, and those that were added. With `name_space`, only those in it.
[[nodiscard]] std::vector<OpEntry> op_entries(std::string_view name_space = {});

}  // namespace strata

#pragma GCC visibility pop

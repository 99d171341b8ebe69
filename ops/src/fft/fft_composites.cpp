// The transforms of `torch.fft`, their frequencies and their shifts.
#include <strata/kernels/copy.h>
#include <strata/kernels/fft.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/rearranging.h>

#include <numeric>

#include "fft/fft_ops.h"
#include "support/checks.h"
#include "support/conjugate.h"

namespace strata {
namespace {

struct FftFamily {
  enum class RealSide : uint8_t { neither, input, output };

  std::string_view name;
  RealSide real_side;
  bool is_forward;
};

int64_t fft_normalization(const std::optional<std::string>& norm, bool is_forward) {
  const std::string_view name = norm ? std::string_view(*norm) : "backward";
  if (name == "ortho") {
    return fft_by_root_n;
  }
  if (name != "forward" && name != "backward") {
    throw ValueError("argument 'norm' is '{}', but must be 'backward', 'forward' or 'ortho'", name);
  }
  return (name == "forward") == is_forward ? fft_by_n : fft_unscaled;
}

/// The dtype in which the primitive takes `self`.
DType fft_input_dtype(const FftFamily& family, DType given, bool has_dims) {
  const DType dtype = is_inexact(given) ? given : default_dtype;
  if (dtype == DType::float16 || dtype == DType::bfloat16) {
    throw TypeError("argument 'self' is {}, which has no complex dtype; convert it to float32",
                    dtype);
  }
  if (family.real_side == FftFamily::RealSide::input) {
    require_real(dtype, "self");
    return dtype;
  }
  return family.real_side == FftFamily::RealSide::output || !has_dims ? to_complex(dtype) : dtype;
}

/// `lengths` has an entry for each of `dims`, which is empty for the default. `name` is theirs.
Tensor fft_composite(const FftFamily& family, const Tensor& self, const Dims& dims,
                     std::span<const std::optional<SymInt>> lengths, std::string_view name,
                     const Value& norm) {
  using RealSide = FftFamily::RealSide;
  const int64_t normalization =
      fft_normalization(norm.as<std::optional<std::string>>(), family.is_forward);
  if (dims.empty() && family.real_side != RealSide::neither) {
    throw ValueError("there is no dimension to transform, but a real transform needs one");
  }
  const DType dtype = fft_input_dtype(family, self.dtype(), !dims.empty());
  Tensor x = self;
  SymInt length = 0;
  for (size_t i = 0; i < dims.size(); ++i) {
    const bool is_half = family.real_side == RealSide::output && i + 1 == dims.size();
    const SymInt size = self.sym_size(dims[i]);
    length = lengths[i].value_or(is_half ? 2 * (size - 1) : size);
    if (!expect(length > 0)) {
      throw ShapeError(
          "the signal would have {} points along dim {} of shape {}; give a positive '{}'", length,
          dims[i], self.sym_sizes(), name);
    }
    if (lengths[i]) {
      x = cut_or_padded(x, dims[i], is_half ? (length / 2) + 1 : length);
    }
  }
  x = to(x, dtype);
  // Each real primitive has one direction. The other is the same with its complex side conjugated.
  if (family.real_side == RealSide::output) {
    return fft_c2r(family.is_forward ? conj(x) : x, dims, normalization, length);
  }
  if (is_complex(dtype)) {
    return fft_c2c(x, dims, normalization, family.is_forward);
  }
  const Tensor spectrum = fft_r2c(x, dims, normalization, family.real_side == RealSide::input);
  return family.is_forward ? spectrum : conj(spectrum);
}

Dims last_dims(int64_t count, int64_t rank) {
  Dims dims(count, 0);
  std::iota(dims.begin(), dims.end(), rank - count);
  return dims;
}

Values fft_along_one(const FftFamily& family, Arguments args) {
  const auto& self = args[0].as<Tensor>();
  const auto length = args[1].as<std::optional<SymInt>>();
  return {fft_composite(family, self, fft_dims(self.spec(), {args[2].as<int64_t>()}), {&length, 1},
                        "n", args[3])};
}

Values fft_along_several(const FftFamily& family, Arguments args) {
  const auto& self = args[0].as<Tensor>();
  const auto sizes = args[1].as<std::optional<Shape>>();
  const auto dim = args[2].as<std::optional<Dims>>();
  if (sizes && dim && sizes->size() != dim->size()) {
    throw ValueError("argument 's' is {}, but needs an entry for each of 'dim', {}", *sizes, *dim);
  }
  if (sizes && std::ssize(*sizes) > self.dim()) {
    throw ShapeError("argument 's' is {}, but 'self' has only the dimensions of shape {}", *sizes,
                     self.sym_sizes());
  }
  const Dims dims = dim ? fft_dims(self.spec(), *dim)
                        : last_dims(sizes ? std::ssize(*sizes) : self.dim(), self.dim());
  std::vector<std::optional<SymInt>> lengths(dims.size());
  for (size_t i = 0; sizes && i < dims.size(); ++i) {
    if (!guard_or_false((*sizes)[i] == -1)) {
      lengths[i] = (*sizes)[i];
    }
  }
  return {fft_composite(family, self, dims, lengths, "s", args[3])};
}

void define_fft_family(Library& lib, const FftFamily& family) {
  const auto define = [&](std::string_view rest, Values (*composite)(const FftFamily&, Arguments)) {
    lib.define(fmt::format("fft_{}{}, str? norm=None) -> Tensor", family.name, rest))
        .composite([=](const Op& /*op*/, Arguments args) { return composite(family, args); })
        .tag(Tag::autocast_wide);
  };
  define("(Tensor self, SymInt? n=None, int dim=-1", fft_along_one);
  define("2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1]", fft_along_several);
  define("n(Tensor self, SymInt[1]? s=None, int[1]? dim=None", fft_along_several);
}

Values fft_frequencies(const Op& op, Arguments args) {
  const auto n = args[0].as<int64_t>();
  const DType dtype = args[2].as<std::optional<DType>>().value_or(default_dtype);
  if (n < 0) {
    throw ValueError("argument 'n' is {}, but may not be negative", n);
  }
  require_inexact(dtype, "dtype");
  const bool is_half = op.name() == "aten::fft_rfftfreq";
  Tensor cycles =
      arange(is_half ? (n / 2) + 1 : n, {DType::float64, args[4].as<std::optional<Device>>()});
  if (!is_half) {
    cycles = where(cycles * 2 < n, cycles, cycles - n);
  }
  return {to(cycles / (static_cast<double>(n) * args[1].as<double>()), dtype)};
}

template <bool IsInverse>
Tensor fft_shifted(const Tensor& self, const std::optional<Dims>& dim) {
  const Dims dims = dim.value_or(last_dims(self.dim(), self.dim()));
  if (self.dim() == 0 || dims.empty()) {
    throw ShapeError("there is no dimension to shift: 'self' has shape {}, and 'dim' is {}",
                     self.sym_sizes(), dims);
  }
  Shape shifts;
  for (const int64_t d : dims) {
    shifts.push_back((self.sym_size(wrap_dim(d, self.dim())) + (IsInverse ? 1 : 0)) / 2);
  }
  return roll(self, shifts, dims);
}

}  // namespace

void define_fft_composite_ops(Builtins& libs) {
  using RealSide = FftFamily::RealSide;
  Library& lib = libs.aten;
  for (const FftFamily& family : {FftFamily{"fft", RealSide::neither, true},
                                  {"ifft", RealSide::neither, false},
                                  {"rfft", RealSide::input, true},
                                  {"irfft", RealSide::output, false},
                                  {"hfft", RealSide::output, true},
                                  {"ihfft", RealSide::input, false}}) {
    define_fft_family(lib, family);
  }
  for (const std::string_view name : {"fftfreq", "rfftfreq"}) {
    lib.define(fmt::format("fft_{}(int n, float d=1., *, ScalarType? dtype=None, Layout? "
                           "layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
                           name))
        .composite(fft_frequencies);
  }
  lib.define("fft_fftshift(Tensor self, int[1]? dim=None) -> Tensor").composite(fft_shifted<false>);
  lib.define("fft_ifftshift(Tensor self, int[1]? dim=None) -> Tensor").composite(fft_shifted<true>);
}

}  // namespace strata

// Factories that are formulas in `arange`, or that take their options from another tensor.
#include <strata/core/promotion.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/sorting.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <numbers>

#include "builtin.h"
#include "families/derived.h"

namespace strata {
namespace {

/// Options that are left out are those of `self`, if the factory has one.
TensorOptions options_of(const Op& op, Arguments args) {
  TensorOptions options(named_argument(op, args, "dtype").as<std::optional<DType>>(),
                        named_argument(op, args, "device").as<std::optional<Device>>());
  if (const auto& self = named_argument(op, args, "self").as<Tensor>(); self.defined()) {
    return {options.dtype.value_or(self.dtype()), options.device.value_or(self.device())};
  }
  return options;
}

Values logspace_composite(const Op& op, Arguments args) {
  const TensorOptions options = options_of(op, args);
  DType inexact = default_dtype;
  for (const Value& given : args.first(2)) {
    const DType own = given.is_tensor() ? given.as<Tensor>().dtype() : given.as<Scalar>().dtype();
    inexact = is_complex(own) ? to_complex(default_dtype) : inexact;
  }
  const DType dtype = options.dtype.value_or(inexact);
  // As in ATen, integer powers run from a whole exponent to a whole one.
  const auto end = [&](const Value& given) -> Value {
    if (is_inexact(dtype) || args[2].as<int64_t>() == 1) {
      return given;
    }
    return given.is_tensor() ? Value(to(given.as<Tensor>(), DType::int64))
                             : Value(given.as<Scalar>().to<int64_t>());
  };
  const Tensor exponents =
      get_op(op.schema().overload.empty() ? "aten::linspace"
                                          : "aten::linspace." + op.schema().overload)
          .call({end(args[0]), end(args[1]), args[2], promote_types(dtype, DType::float64), Value(),
                 options.device})[0]
          .as<Tensor>();
  return {to(pow(args[3].as<double>(), exponents), dtype)};
}

/// The rows and the columns of the elements of a triangle, in row-major order.
Values triangle_indices(const Op& op, Arguments args) {
  const auto rows = args[0].as<int64_t>();
  const auto columns = args[1].as<int64_t>();
  if (rows < 0 || columns < 0) {
    throw ValueError("arguments 'row' and 'col' are {} and {}, but may not be negative", rows,
                     columns);
  }
  const bool is_lower = op.name() == "aten::tril_indices";
  const TensorOptions options = options_of(op, args);
  const TensorOptions integers(DType::int64, options.device);
  // In each row, the columns before the edge are the lower triangle.
  const int64_t first_edge = std::clamp(args[2].as<int64_t>(), -rows, columns) + (is_lower ? 1 : 0);
  const Tensor edges = clamp(arange(rows, integers) + first_edge, 0, columns);
  SymInt before = 0;
  for (int64_t row = 0; row < rows; ++row) {
    before += std::clamp<int64_t>(first_edge + row, 0, columns);
  }
  const SymInt total = is_lower ? before : (SymInt(rows) * columns) - before;
  const Tensor ends = cumsum(is_lower ? edges : columns - edges, 0);
  const Tensor element = arange(total, integers);
  const Tensor row = searchsorted(ends, element, {.right = true});
  const Tensor column = element + index_select(is_lower ? edges - ends : columns - ends, 0, row);
  return {to(stack({row, column}), options.dtype.value_or(DType::int64))};
}

/// A window's height at each fraction of its length.
using Profile = Tensor (*)(const Tensor& fraction, double alpha, double beta);

Tensor raised_cosine(const Tensor& fraction, double alpha, double beta) {
  return alpha - (beta * cos(2 * std::numbers::pi * fraction));
}

Tensor blackman(const Tensor& fraction, double alpha, double beta) {
  return raised_cosine(fraction, alpha, beta) + (0.08 * cos(4 * std::numbers::pi * fraction));
}

Tensor bartlett(const Tensor& fraction, double /*alpha*/, double /*beta*/) {
  return 1 - abs((2 * fraction) - 1);
}

struct Window {
  std::string_view name;
  Profile profile;
  double alpha = 0;
  double beta = 0;
};

/// `more` are the overload's arguments after the length.
void define_window(Library& lib, const Window& window, std::string_view overload,
                   std::string_view more) {
  lib.define(fmt::format("{}_window{}(int window_length{}, *, ScalarType? dtype=None, Layout? "
                         "layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
                         window.name, overload, more))
      .composite([window](const Op& op, Arguments args) {
        const auto length = args[0].as<int64_t>();
        const TensorOptions options = options_of(op, args);
        const DType dtype = options.dtype.value_or(default_dtype);
        if (length < 0 || !is_floating(dtype)) {
          throw ValueError(
              "a window cannot have {} elements of {}; it needs a floating dtype, and no negative "
              "length",
              length, dtype);
        }
        if (length <= 1) {
          return Values{ones({length}, options)};
        }
        const auto number = [&](std::string_view name) {
          return named_argument(op, args, name).as<std::optional<double>>();
        };
        const bool is_periodic = number("periodic") != 0;
        const Tensor fraction =
            arange(length, {DType::float64, options.device}) / (is_periodic ? length : length - 1);
        return Values{to(window.profile(fraction, number("alpha").value_or(window.alpha),
                                        number("beta").value_or(window.beta)),
                         dtype)};
      });
}

void define_windows(Library& lib) {
  const Window hamming{"hamming", raised_cosine, 0.54, 0.46};
  for (const Window& window : {hamming,
                               {"hann", raised_cosine, 0.5, 0.5},
                               {"blackman", blackman, 0.42, 0.5},
                               {"bartlett", bartlett}}) {
    define_window(lib, window, "", "");
    define_window(lib, window, ".periodic", ", bool periodic");
  }
  define_window(lib, hamming, ".periodic_alpha", ", bool periodic, float alpha");
  define_window(lib, hamming, ".periodic_alpha_beta", ", bool periodic, float alpha, float beta");
}

Values randint_like_composite(const Op& op, Arguments args) {
  const auto& self = args[0].as<Tensor>();
  const TensorOptions options = options_of(op, args);
  const Tensor drawn =
      randint(named_argument(op, args, "low").as<std::optional<SymInt>>().value_or(0),
              named_argument(op, args, "high").as<SymInt>(), self.sym_sizes(), options);
  return {copy(empty_like(self, options, args.back().as<std::optional<MemoryFormat>>()), drawn)};
}

Values new_empty_strided_composite(const Op& op, Arguments args) {
  const auto& self = args[0].as<Tensor>();
  const TensorOptions options = options_of(op, args);
  const TensorSpec spec(args[1].as<Shape>(), args[2].as<Shape>(), self.dtype());
  if (!self.keys().has(Key::vmap)) {
    return {empty_strided(spec.shape, spec.strides, options)};
  }
  return {as_strided(new_empty(self, {spec.extent()}, options), spec.shape, spec.strides, 0)};
}

Values empty_permuted_composite(const Op& op, Arguments args) {
  const auto size = args[0].as<Shape>();
  const auto layout = args[1].as<Dims>();
  if (layout.size() != size.size()) {
    throw ValueError("argument 'physical_layout' is {}, but must name each dimension of shape {}",
                     layout, size);
  }
  const Dims order = wrap_dims(layout, std::ssize(size), "physical_layout");
  return {empty_strided(size, dense_strides(size, order), options_of(op, args))};
}

}  // namespace

void define_factory_composite_ops(Builtins& libs) {
  Library& lib = libs.aten;
  for (
      const std::string_view schema :
      {"logspace(Scalar start, Scalar end, int steps, float base=10., *, ScalarType? dtype=None, "
       "Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
       "logspace.Scalar_Tensor(Scalar start, Tensor end, int steps, float base=10., *, ScalarType? "
       "dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
       "logspace.Tensor_Scalar(Tensor start, Scalar end, int steps, float base=10., *, ScalarType? "
       "dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
       "logspace.Tensor_Tensor(Tensor start, Tensor end, int steps, float base=10., *, ScalarType? "
       "dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor"}) {
    lib.define(schema).composite(logspace_composite);
  }
  lib.define(
         "tril_indices(int row, int col, int offset=0, *, ScalarType? dtype=4, Layout? "
         "layout=None, Device? device=None, bool? pin_memory=None) -> Tensor")
      .composite(triangle_indices);
  lib.define(
         "triu_indices(int row, int col, int offset=0, *, ScalarType? dtype=4, Layout? "
         "layout=None, Device? device=None, bool? pin_memory=None) -> Tensor")
      .composite(triangle_indices);
  define_windows(lib);
  lib.define(
         "randint_like(Tensor self, SymInt high, *, ScalarType? dtype=None, Layout? layout=None, "
         "Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor")
      .composite(randint_like_composite)
      .tag(Tag::random);
  lib.define(
         "randint_like.low_dtype(Tensor self, SymInt low, SymInt high, *, ScalarType? dtype=None, "
         "Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? "
         "memory_format=None) -> Tensor")
      .composite(randint_like_composite)
      .tag(Tag::random);
  lib.define(
         "new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride, *, ScalarType? "
         "dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor")
      .composite(new_empty_strided_composite)
      .tag(Tag::uninitialized);
  lib.define(
         "empty_permuted(SymInt[] size, int[] physical_layout, *, ScalarType? dtype=None, Layout? "
         "layout=None, Device? device=None, bool? pin_memory=None) -> Tensor")
      .composite(empty_permuted_composite)
      .tag(Tag::uninitialized);
}

}  // namespace strata

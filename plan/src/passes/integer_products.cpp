// With a zero point and scales for each row of `a` and each column of `b`,
//
//     ((a - za) * sa) @ ((b - zb) * sb) = (a @ b - za * sum(b) - zb * sum(a - za)) * sa * sb
//
// The pass goes by the steps, so it does not matter which operators have spelled them.
#include "passes/integer_products.h"

#include <strata/core/detail/unexpanded.h>
#include <strata/dispatch/detail/builtin_kernels.h>

#include <algorithm>

#include "ir/geometry.h"
#include "passes/affine_codes.h"

namespace strata::planning {
namespace {

/// No sum of this many products of bytes overflows an int32.
constexpr int64_t longest_exact_sum = 1 << 16;

bool runs_own_kernel(std::string_view op) { return detail::runs_builtin_code(get_op(op)); }

/// Adds steps before a product, to take its place. All views have its three dimensions.
class IntegerProductBuilder {
 public:
  IntegerProductBuilder(Program& program, Block& block, Block::iterator product)
      : program_(program), block_(block), product_(product), result_(product->writes[0]) {}

  /// Gives the float64 result. Until it is scaled, that is exact.
  View multiply(const AffineCodes& a, AffineCodes b) {
    std::vector<AffineTerm> b_zeros;
    if (!is_zero(b.zero)) {
      b_zeros.push_back(*b.zero);
    }
    if (b.codes.spec.dtype == DType::uint8) {
      b.codes =
          converted(map("sub", b.codes, Scalar(128), b.codes.spec, DType::float32), DType::int8);
      b_zeros.emplace_back(Scalar(-128));
    }
    View sums = program_.add_temporary({result_.spec.shape, DType::int32});
    call("aten::_int_mm", {matrix(a.codes), matrix(b.codes)}, matrix(sums));
    std::optional<View> a_sums;
    if (!b_zeros.empty()) {
      a_sums = total(a.codes, 2);
    }
    if (!is_zero(a.zero)) {
      sums = less(sums, scaled(total(b.codes, 1), *a.zero, 2));
      if (a_sums) {
        a_sums = less(*a_sums, scaled(total_of_ones(a.codes), *a.zero, 2));
      }
    }
    for (const AffineTerm& zero : b_zeros) {
      sums = less(sums, scaled(*a_sums, zero, 1));
    }
    for (const AffineTerm& scale : a.scales) {
      sums = scaled(sums, scale, 2);
    }
    for (const AffineTerm& scale : b.scales) {
      sums = scaled(sums, scale, 1);
    }
    return sums;
  }

  /// Gives the float32 result, or nothing if the kernel for float inputs does not suit `b`.
  std::optional<View> multiply(const View& a, const AffineCodes& b) {
    View weights = matrix(b.codes);
    weights.spec = transposed(weights.spec, 0, 1);
    if (!runs_own_kernel(weight_only_product) || weights.spec.dtype != DType::int8 ||
        !is_static(weights.spec) || !is_row_major(weights.spec) || !is_zero(b.zero)) {
      return std::nullopt;
    }
    View scales = filled(1, {1, 1, weights.spec.shape[0]});
    for (const AffineTerm& scale : b.scales) {
      scales = scaled(scales, scale, 1);
    }
    scales = converted(scales, DType::float32);
    scales.spec = {{weights.spec.shape[0], 1}, DType::float32};
    View result = program_.add_temporary({result_.spec.shape, DType::float32});
    // The weights are transposed, and the input is not to be rounded.
    call(weight_only_product, {matrix(a), weights, scales}, matrix(result),
         {weights.spec.shape[1].word(), true, true});
    return result;
  }

 private:
  /// What `_weight_int8pack_mm` comes to.
  static constexpr std::string_view weight_only_product = "strata::narrow_mm";

  static View matrix(View view) {
    view.spec.shape.erase(view.spec.shape.begin());
    view.spec.strides.erase(view.spec.strides.begin());
    return view;
  }

  /// The plan comes to depend on the elements of a fixed tensor that it looks at.
  bool is_zero(const std::optional<AffineTerm>& term) {
    const View* const view = term ? std::get_if<View>(&*term) : nullptr;
    if (view == nullptr) {
      return !term || std::get<Scalar>(*term).is(0);
    }
    if (!program_.is_fixed(*view)) {
      return false;
    }
    const View distinct{view->buffer, detail::unexpanded(view->spec)};
    return std::ranges::all_of(program_.bake(distinct).to_vector<double>(),
                               [](double x) { return x == 0; });
  }

  View emit(Step step) { return block_.insert(product_, std::move(step))->writes[0]; }

  void call(std::string_view name, std::vector<View> reads, const View& result,
            const Values& literals = {}) {
    KernelCall call{{get_op(name), {}}, {0}};
    for (int32_t i = 0; i < std::ssize(reads); ++i) {
      call.args.push_back({.reads = {i}});
    }
    for (const Value& literal : literals) {
      call.args.push_back({.literal = literal});
    }
    emit({std::string(call.op.schema().bare_name()), call, std::move(reads), {result}});
  }

  View converted(const View& x, DType dtype) {
    return emit(
        {"", Copy(), {x}, {program_.add_temporary(ordered_like(x.spec.shape, dtype, x.spec))}});
  }

  View filled(const Scalar& value, const Shape& shape) {
    const View number = emit({"", Fill{value}, {}, {program_.add_temporary({{}, DType::float64})}});
    return emit({"",
                 Copy(),
                 {{number.buffer, expanded(number.spec, shape)}},
                 {program_.add_temporary({shape, DType::float64})}});
  }

  /// The result has the shape and the order of `like`.
  View map(std::string_view name, const View& x, const AffineTerm& y, const TensorSpec& like,
           DType dtype = DType::float64) {
    const View* const other = std::get_if<View>(&y);
    Map map{{get_op(fmt::format("aten::{}.{}", name, other != nullptr ? "Tensor" : "Scalar")),
             {{.reads = {0}}, {.reads = {1}}}},
            dtype,
            {dtype, dtype, dtype, dtype}};
    std::vector<View> reads = {{x.buffer, expanded(x.spec, like.shape)}};
    if (other != nullptr) {
      reads.push_back({other->buffer, expanded(other->spec, like.shape)});
    } else {
      map.args[1] = {.literal = std::get<Scalar>(y)};
    }
    if (name == "sub") {
      map.args.push_back({.literal = 1});
    }
    return emit({"",
                 std::move(map),
                 std::move(reads),
                 {program_.add_temporary(ordered_like(like.shape, dtype, like))}});
  }

  /// `x - y`, for a `y` that broadcasts to `x`.
  View less(const View& x, const View& y) { return map("sub", x, y, x.spec); }

  /// `x * term`, for a term that is the same all along dimension `inner`.
  View scaled(const View& x, AffineTerm term, size_t inner) {
    Shape shape = x.spec.shape;
    if (View* const view = std::get_if<View>(&term)) {
      const size_t outer = 3 - inner;
      view->spec.shape[inner] = 1;
      if (view->spec.strides[outer].word() == 0) {
        view->spec.shape[outer] = 1;
      } else {
        shape[outer] = view->spec.shape[outer];
      }
    }
    return map("mul", x, term, {shape, DType::float64});
  }

  View total(const View& codes, size_t inner) {
    Shape shape = codes.spec.shape;
    shape[inner] = 1;
    return emit({"",
                 Reduce{Combine::add, DType::int64},
                 {codes},
                 {program_.add_temporary({shape, DType::int64})}});
  }

  View total_of_ones(const View& a) { return filled(a.spec.shape[2], {1, 1, 1}); }

  Program& program_;
  Block& block_;
  Block::iterator product_;
  View result_;
};

void find_in_block(Block& block, Nesting& nesting, Program& program, const Uses& uses,
                   std::vector<std::pair<Step*, View>>& replaced) {
  nesting.blocks.push_back(&block);
  for (auto step = block.begin(); step != block.end(); ++step) {
    nesting.end = &block == &program.steps ? step->end : nesting.end;
    for (Block& inner : step->blocks) {
      find_in_block(inner, nesting, program, uses, replaced);
    }
    if (!step->is<Product>() || step->writes[0].spec.dtype != DType::float32 ||
        step->writes[0].spec.shape[0].word() != 1) {
      continue;
    }
    const std::optional<AffineCodes> b = find_affine_codes(program, uses, nesting, *step, 1);
    if (!b) {
      continue;
    }
    const std::optional<AffineCodes> a = find_affine_codes(program, uses, nesting, *step, 0);
    IntegerProductBuilder builder(program, block, step);
    const bool is_exact = a && is_known(a->codes.spec.shape[2] <= longest_exact_sum) &&
                          runs_own_kernel("aten::_int_mm");
    if (const std::optional<View> result =
            is_exact ? builder.multiply(*a, *b) : builder.multiply(step->reads[0], *b)) {
      replaced.emplace_back(&*step, *result);
    }
  }
  nesting.blocks.pop_back();
}

}  // namespace

void find_integer_products(Program& program) {
  Nesting nesting;
  // Only afterwards, since the uses point into the steps.
  std::vector<std::pair<Step*, View>> replaced;
  find_in_block(program.steps, nesting, program, Uses(program), replaced);
  for (const auto& [step, result] : replaced) {
    *step = {"", Copy(), {result}, step->writes};
  }
}

}  // namespace strata::planning

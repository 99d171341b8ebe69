#include "tangent_solve.h"

#include <strata/autograd/transforms.h>
#include <strata/core/promotion.h>
#include <strata/higher_order/cond.h>
#include <strata/higher_order/scan.h>
#include <strata/kernels/comparison.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/joining.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include "shared.h"

namespace strata::detail {
namespace {

/// All the elements in one real vector, in float32 at least.
Tensor as_one_vector(const Tensors& tensors) {
  DType dtype = DType::float32;
  for (const Tensor& tensor : tensors) {
    dtype = promote_types(dtype, to_real(tensor.dtype()));
  }
  const auto elements = [&](const Tensor& x) {
    const Tensor parts = is_complex(x.dtype()) ? view_as_real(x) : x;
    return reshape(parts.to(dtype), {parts.sym_numel()});
  };
  return cat(tree_map(elements, tensors));
}

Tensors from_one_vector(const Tensor& vector, const Tensors& like) {
  SymInt start = 0;
  return tree_map(
      [&](const Tensor& model) {
        const SymInt count = model.sym_numel() * (is_complex(model.dtype()) ? 2 : 1);
        const Tensor part = narrow(vector, 0, start, count).to(to_real(model.dtype()));
        start = start + count;
        return reshape(is_complex(model.dtype()) ? reinterpret(part, model.dtype()) : part,
                       model.sym_sizes());
      },
      like);
}

/// The `v` with `matrix @ v == y`. Rows stay where they are, and each is a pivot once.
Tensor eliminate_columns(const Tensor& matrix, const Tensor& y) {
  const SymInt size = y.sym_size(0);
  const Tensor rows = unsqueeze(arange(size, {DType::int64, y.device()}), 1);
  using State = std::pair<Tensor, Tensor>;
  const auto step = [&](const State& state, const Tensor& index) {
    const auto& [system, is_used] = state;
    const Tensor column = index_select(system, 1, index);
    const Tensor pivot = argmax(where(is_used, -1, abs(column)), 0);
    const Tensor row = index_select(system, 0, pivot) / index_select(column, 0, pivot);
    const Tensor is_pivot = eq(rows, pivot);
    return std::pair(
        State(where(is_pivot, row, system - (column * row)), logical_or(is_used, is_pivot)), pivot);
  };
  const State start(cat({matrix, unsqueeze(y, 1)}, 1),
                    zeros({size, 1}, {DType::boolean, y.device()}));
  const auto [last, pivots] = scan(step, start, rows);
  return index_select(select(last.first, 1, -1), 0, select(pivots, 1, 0));
}

/// Solves, for each element, the real system of two equations whose matrix has the rows `p` and
/// `q`.
Tensor solve_pairs(const Tensor& p, const Tensor& q, const Tensor& y, bool is_transposed) {
  const Tensor upper = is_transposed ? real(q) : imag(p);
  const Tensor lower = is_transposed ? imag(p) : real(q);
  return complex((real(y) * imag(q)) - (upper * imag(y)), (real(p) * imag(y)) - (lower * real(y))) /
         ((real(p) * imag(q)) - (upper * lower));
}

}  // namespace

TensorFunction jacobian_product(const TensorFunction& f, const Tensors& x, bool is_transposed) {
  if (is_transposed) {
    return vjp_flat(f, x).pullback;
  }
  return [f, x](std::span<const Tensor> v) { return jvp_flat(f, x, v).tangents; };
}

Tensors solve_diagonal(const TensorFunction& f, const Tensors& x, const Tensors& y,
                       bool is_transposed) {
  const TensorFunction pullback = jacobian_product(f, x, true);
  const auto rows_for = [&](std::complex<double> unit) {
    return pullback(tree_map(
        [&](const Tensor& like) {
          return is_complex(like.dtype()) ? full_like(like, unit) : ones_like(like);
        },
        x));
  };
  const Tensors first_rows = rows_for(1);
  Tensors second_rows;
  Tensors v;
  for (size_t i = 0; i < x.size(); ++i) {
    if (is_complex(x[i].dtype()) && second_rows.empty()) {
      second_rows = rows_for({0, 1});
    }
    v.push_back(is_complex(x[i].dtype())
                    ? solve_pairs(first_rows[i], second_rows[i], y[i], is_transposed)
                    : y[i] / first_rows[i]);
  }
  return v;
}

Tensors solve_dense(const TensorFunction& f, const Tensors& x, const Tensors& y,
                    bool is_transposed) {
  const Tensor target = as_one_vector(y);
  const SymInt size = target.sym_size(0);
  if (is_known(size == 0)) {
    return y;
  }
  // By rows, which asks only for vjp rules.
  const TensorFunction pullback = jacobian_product(f, x, true);
  const auto row_for = [&](std::span<const Tensor> unit) {
    return Tensors{as_one_vector(pullback(from_one_vector(unit[0], x)))};
  };
  const Batched units{{eye(size, {target.dtype(), target.device()})}, {0}};
  const Batched rows = call_batched(row_for, units, size, Randomness::error);
  const Tensor jacobian = at_front(rows.tensors[0], rows.dims[0], size);
  return from_one_vector(
      eliminate_columns(is_transposed ? transpose(jacobian, 0, 1) : jacobian, target), y);
}

Tensors solve_checked(const TensorFunction& product, const TensorFunction& solve,
                      const TensorFunction& solve_transposed, const Tensors& y) {
  const Tensor target = as_one_vector(y);
  const auto error_of = [&](const Tensors& v) {
    return sum(abs(as_one_vector(product(v)) - target));
  };
  const Tensors first = solve(y);
  const Tensor error = error_of(first);
  const auto better_of_both = [&] {
    const Tensors second = vjp_flat(solve_transposed, y).pullback(y);
    const Tensor is_better = logical_or(lt(error_of(second), error), isnan(error));
    return tree_map([&](const Tensor& a, const Tensor& b) { return where(is_better, b, a); }, first,
                    second);
  };
  // Half of the dtype's digits.
  const double tolerance = target.dtype() == DType::float64 ? 0x1p-26 : 0x1p-12;
  const Tensor is_solved = le(error, sum(abs(target)) * tolerance);
  if (is_solved.has_data()) {  // This spares capturing a gradient that is seldom needed.
    return is_solved.item<bool>() ? first : better_of_both();
  }
  return cond(is_solved, [&]() -> Tensors { return slice_of(first, 0); }, better_of_both);
}

}  // namespace strata::detail

// Problems of least squares.
#include <strata/dispatch/detail/assumptions.h>
#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/indexing.h>

#include <algorithm>
#include <cctype>

#include "linalg/define_linalg.h"
#include "linalg/matrices.h"
#include "linalg/rules.h"

namespace strata::linalg_ops {
namespace {

bool gives_singular_values(std::string_view driver) {
  return driver == "gelsd" || driver == "gelss";
}

void check_rows(NamedSpec a, NamedSpec b) {
  require_matrices(a);
  require_matrices(b);
  require_same_dtype(a, b);
  if (!expect(rows_of(a.spec) == rows_of(b.spec))) {
    throw ShapeError("argument '{}' has shape {}, but must have {} rows, since '{}' has shape {}",
                     b.name, b.spec.shape, rows_of(a.spec), a.name, a.spec.shape);
  }
}

ThreeSpecs least_squares_shape(const TensorSpec& a, const TensorSpec& b, Unused /*rcond*/,
                               const std::string& driver) {
  check_rows({"A", a}, {"B", b});
  require_shape({"B", b}, in_batch_of(a, {rows_of(b), columns_of(b)}));
  if (driver != "gels" && driver != "gelsy" && !gives_singular_values(driver)) {
    throw ValueError("argument 'driver' is '{}', but must be 'gels', 'gelsy', 'gelsd' or 'gelss'",
                     driver);
  }
  const DType real = to_real(a.dtype);
  return {column_major(in_batch_of(a, {columns_of(a), columns_of(b)}), a.dtype),
          driver == "gels" ? left_out(DType::int64) : TensorSpec(in_batch_of(a), DType::int64),
          gives_singular_values(driver) ? TensorSpec(in_batch_of(a, {shorter_side(a)}), real)
                                        : left_out(real)};
}

/// The solution is `p @ b`, for the pseudoinverse `p` of the rank that the solver found.
Gradients gradients_from_solution(const Backward& call) {
  const Tensor& grad = call.grads[0];
  if (!grad.defined()) {
    return Gradients(2);
  }
  const Tensor& a = call.tensor(0);
  const Tensor& x = call.results[0];
  auto rcond = call.args[2].as<std::optional<double>>();
  if (call.args[3].as<std::string>() == "gels") {
    rcond = 0;
  } else if (rcond && *rcond < 0) {
    rcond = epsilon_of(a.dtype());
  }
  const Tensor p = linalg_pinv(a, RankOptions{.rtol = rcond});
  const Tensor of_b = matmul(mH(p), grad);
  if (!call.needs[0]) {
    return {Tensor(), of_b};
  }
  const Tensor misfit = call.tensor(1) - matmul(a, x);
  const Tensor unit = unit_of(p);  // `p @ p.mH()` may be out of range where the gradient is not.
  const Tensor in_null_space = grad - matmul(p, matmul(a, grad));
  return {matmul(misfit * unit, mH(matmul(p / unit, of_b))) - matmul(of_b, mH(x)) +
              matmul(matmul(mH(p), x), mH(in_null_space)),
          of_b};
}

Gradients least_squares_derivative(const Backward& call) {
  Gradients grads = gradients_from_solution(call);
  const Tensor& of_values = call.grads[2];
  if (call.needs[0] && of_values.defined() &&
      gives_singular_values(call.args[3].as<std::string>())) {
    const auto [u, s, vh] = low_level::linalg_svd(call.tensor(0));
    grads[0] = sum_of(grads[0], matmul(u * as_row(of_values), vh));
  }
  return grads;
}

/// The squared residuals, or none if a rank is short. For a batch that is a result of another rank,
/// so a trace asserts that the ranks are full. `compile` does without a plan instead.
Tensor residuals_of(const Tensor& a, const Tensor& b, const Tensor& x, const Tensor& rank,
                    std::string_view driver) {
  const auto none = [&] { return clone(real(flatten(narrow(x, -1, 0, 0)))); };
  if (driver == "gelsy" || a.sym_size(-2) <= a.sym_size(-1)) {
    return none();
  }
  Tensor residuals = sum(squared_abs(matmul(a, x) - b), -2);
  if (driver == "gels") {
    return residuals;
  }
  const Tensor is_short = rank != a.sym_size(-1);
  const Tensor is_full = ~any(is_short);
  SymBool has_residuals = true;
  try {
    if (a.dim() == 2) {  // Unlike masked_select, this lets vmap batch the residuals alone.
      return index_select(residuals, 0,
                          select(nonzero(expand(is_full, residuals.sym_sizes())), 1, 0));
    }
    has_residuals = item(is_full).to_sym_bool();
  } catch (const ValueError&) {  // Each example of vmap has its own rank, but all need one shape.
    check_info(to(is_short, DType::int32),
               fmt::format("linalg_lstsq with the driver '{}'", driver));
    return residuals;
  }
  if (has_residuals.is_symbolic() && detail::Assumptions::current() == nullptr) {
    check(has_residuals,
          fmt::format("linalg_lstsq with the driver '{}' needs a batch of full rank in a trace, "
                      "or in control flow such as cond and map, since the shape of its residuals "
                      "depends on the rank; use the default driver, 'gelsy'",
                      driver));
    return residuals;
  }
  return has_residuals ? residuals : none();
}

FourTensors lstsq_composite(const Tensor& self, const Tensor& b, std::optional<double> rcond,
                            const std::optional<std::string>& given_driver) {
  std::string driver = given_driver.value_or("gelsy");
  std::ranges::transform(driver, driver.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  require_matrices({"self", self.spec()});
  if (b.dim() != self.dim() && b.dim() != self.dim() - 1) {
    throw ShapeError(
        "argument 'b' has shape {}, but must have as many dimensions as 'self', of shape {}, or "
        "one "
        "fewer",
        b.sym_sizes(), self.sym_sizes());
  }
  const bool are_vectors = b.dim() < self.dim();
  const Tensor right = are_vectors ? as_column(b) : b;
  check_rows({"self", self.spec()}, {"b", right.spec()});
  const Shape batch = common_batch(self.sym_sizes(), right.sym_sizes(), "self", "b");
  const auto in_batch = [&](const Tensor& x) {
    return expand(x, joined(batch, {x.sym_size(-2), x.sym_size(-1)}));
  };
  auto [x, rank, values] = low_level::least_squares(in_batch(self), in_batch(right), rcond, driver);
  if (!identical(batch, in_batch_of(self.spec()))) {  // These two have the batch of `self`.
    const Tensor no_columns = new_zeros(self, in_batch_of(self.spec(), {self.sym_size(-2), 0}));
    std::tie(std::ignore, rank, values) = low_level::least_squares(self, no_columns, rcond, driver);
  }
  keep_errors(x, "linalg_lstsq");
  return {are_vectors ? squeeze(x, -1) : x, residuals_of(self, right, x, rank, driver), rank,
          values};
}

}  // namespace

void define_least_squares(Builtins& libs) {
  add_derivative(
      define_wide(libs.strata,
                  "least_squares(Tensor A, Tensor B, float? rcond, str driver) -> (Tensor "
                  "X, Tensor rank, Tensor singular_values)")
          .shape(least_squares_shape)
          .batch(batch_stacked),
      Kept{{0, 1}, {0}}, least_squares_derivative);
  define_wide(
      libs.aten,
      "linalg_lstsq(Tensor self, Tensor b, float? rcond=None, *, str? driver=None) -> (Tensor "
      "solution, Tensor residuals, Tensor rank, Tensor singular_values)")
      .composite(lstsq_composite)
      .tag(Tag::data_dependent);
}

}  // namespace strata::linalg_ops

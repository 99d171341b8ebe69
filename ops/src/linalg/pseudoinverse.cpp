// The pseudoinverse and the rank, which both drop the singular values below a threshold.
#include "families/derived.h"
#include "families/shortcuts.h"
#include "linalg/define_linalg.h"
#include "linalg/matrices.h"
#include "linalg/rules.h"

namespace strata::linalg_ops {
namespace {

struct Tolerances {
  Tensor atol;
  Tensor rtol;
};

/// Both as constants of float64, with their defaults, once `self` has been checked.
Tolerances tolerances_for(const Tensor& self, const Tensor& atol, const Tensor& rtol,
                          bool hermitian) {
  (hermitian ? require_square : require_matrices)({"self", self.spec()});
  const TensorOptions options(DType::float64, self.device());
  const auto constant = [&](const Tensor& given, std::string_view name) {
    require_real(given.dtype(), name);
    return to(detach(given), options);
  };
  const Tensor absolute = atol.defined() ? constant(atol, "atol") : zeros({}, options);
  if (rtol.defined()) {
    return {absolute, constant(rtol, "rtol")};
  }
  const Tensor longer = scalar_tensor(sym_max(self.sym_size(-2), self.sym_size(-1)), options);
  return {absolute, where(absolute > 0, 0, longer * epsilon_of(self.dtype()))};
}

/// Which of the singular values `s` count.
Tensor are_significant(const Tensor& s, const Tolerances& tolerances) {
  const Tensor largest = guard_or_false(s.sym_size(-1) == 0) ? s : amax(s, -1, true);
  return s > maximum(as_column(tolerances.atol), as_column(tolerances.rtol) * largest);
}

TensorSpec truncated_inverse_shape(const TensorSpec& a, const TensorSpec& atol,
                                   const TensorSpec& rtol, bool hermitian) {
  (hermitian ? require_square : require_matrices)({"A", a});
  for (const NamedSpec tolerance : {NamedSpec{"atol", atol}, {"rtol", rtol}}) {
    require_floating(tolerance.spec.dtype, tolerance.name);
    require_shape(tolerance, in_batch_of(a));
  }
  return {in_batch_of(a, {columns_of(a), rows_of(a)}), a.dtype};
}

void truncated_inverse_kernel(const Tensor& a, const Tensor& atol, const Tensor& rtol,
                              bool hermitian, Tensor& out) {
  const auto write = [&](const Tensor& u, const Tensor& s, const Tensor& v) {
    const Tensor reciprocals = where(are_significant(abs(s), {atol, rtol}), reciprocal(s), 0);
    copy_(out, matmul(v * as_row(reciprocals), mH(u)));
  };
  if (hermitian) {
    const auto [values, vectors] = linalg_eigh(a);
    write(vectors, values, vectors);
  } else {
    const auto [u, s, vh] = linalg_svd(a, false);
    write(u, s, mH(vh));
  }
}

/// The gradient of `a` at a constant rank, from that of its pseudoinverse `p`. Every square matrix
/// on the way has as many columns as `a`.
Tensor pinv_gradient(const Tensor& grad, const Tensor& a, const Tensor& p) {
  const Tensor turned = matmul(p, mH(grad));
  const Tensor out_of_range = mH(grad) - matmul(a, turned);
  const Tensor in_null_space = turned - matmul(turned, matmul(p, a));
  return matmul(mH(p), in_null_space - mH(turned)) + matmul(out_of_range, matmul(p, mH(p)));
}

Gradients truncated_inverse_derivative(const Backward& call) {
  const Tensor& a = call.tensor(0);
  const Tensor& p = call.results[0];
  const bool is_wide = surely(a.sym_size(-2) < a.sym_size(-1));
  return {is_wide ? mH(pinv_gradient(mH(call.grads[0]), mH(a), mH(p)))
                  : pinv_gradient(call.grads[0], a, p),
          Tensor(), Tensor()};
}

Tensor pinv_composite(const Tensor& self, const Tensor& atol, const Tensor& rtol, bool hermitian) {
  const Tolerances tolerances = tolerances_for(self, atol, rtol, hermitian);
  const Shape batch = broadcast_shapes(
      in_batch_of(self.spec()),
      broadcast_shapes(tolerances.atol.sym_sizes(), tolerances.rtol.sym_sizes(), "atol", "rtol"),
      "self", atol.defined() ? "atol" : "rtol");
  Tensor inverse = low_level::truncated_inverse(
      expand(self, joined(batch, {self.sym_size(-2), self.sym_size(-1)})),
      expand(tolerances.atol, batch), expand(tolerances.rtol, batch), hermitian);
  keep_errors(inverse, "linalg_pinv");
  return inverse;
}

Tensor matrix_rank_composite(const Tensor& self, const Tensor& atol, const Tensor& rtol,
                             bool hermitian) {
  const Tolerances tolerances = tolerances_for(self, atol, rtol, hermitian);
  const Tensor s = hermitian ? abs(linalg_eigvalsh(detach(self))) : linalg_svdvals(detach(self));
  return sum(are_significant(s, tolerances), -1);
}

/// Serves every overload of both, each of which gives its tolerances in its own way.
auto with_tolerances(Tensor (*composite)(const Tensor&, const Tensor&, const Tensor&, bool)) {
  return [composite](const Op& op, Arguments args) -> Values {
    const auto& self = args[0].as<Tensor>();
    const auto given = [&](std::string_view name) {
      const Value& value = named_argument(op, args, name);
      return value.is_number() ? scalar_tensor(value.as<Scalar>(), {DType::float64, self.device()})
                               : value.as<Tensor>();
    };
    Tensor atol = given("atol");
    Tensor rtol = op.schema().find_argument("rcond") ? given("rcond") : given("rtol");
    if (op.schema().find_argument("tol")) {
      atol = given("tol");
      rtol = zeros({}, {DType::float64, self.device()});
    }
    const auto hermitian = named_argument(op, args, "hermitian").as<std::optional<bool>>();
    return {composite(self, atol, rtol, hermitian.value_or(false))};
  };
}

}  // namespace

void define_pseudoinverse(Builtins& libs) {
  add_derivative(
      define_wide(libs.strata,
                  "truncated_inverse(Tensor A, Tensor atol, Tensor rtol, bool hermitian) -> Tensor")
          .shape(truncated_inverse_shape)
          .default_kernel(truncated_inverse_kernel)
          .batch(batch_stacked),
      Kept{{0}, {0}}, truncated_inverse_derivative);
  for (const char* schema :
       {"linalg_pinv(Tensor self, float rcond, bool hermitian=False) -> Tensor",
        "linalg_pinv.rcond_tensor(Tensor self, Tensor rcond, bool hermitian=False) -> Tensor",
        "linalg_pinv.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None, bool "
        "hermitian=False) -> Tensor",
        "linalg_pinv.atol_rtol_tensor(Tensor self, *, Tensor? atol=None, Tensor? rtol=None, bool "
        "hermitian=False) -> Tensor",
        "pinverse(Tensor self, float rcond=1e-15) -> Tensor"}) {
    define_wide(libs.aten, schema).composite(with_tolerances(pinv_composite));
  }
  for (const char* schema :
       {"linalg_matrix_rank(Tensor self, float tol, bool hermitian=False) -> Tensor",
        "linalg_matrix_rank.tol_tensor(Tensor input, Tensor tol, bool hermitian=False) -> Tensor",
        "linalg_matrix_rank.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None, "
        "bool hermitian=False) -> Tensor",
        "linalg_matrix_rank.atol_rtol_tensor(Tensor input, *, Tensor? atol=None, Tensor? "
        "rtol=None, "
        "bool hermitian=False) -> Tensor"}) {
    define_wide(libs.aten, schema).composite(with_tolerances(matrix_rank_composite));
  }
}

}  // namespace strata::linalg_ops

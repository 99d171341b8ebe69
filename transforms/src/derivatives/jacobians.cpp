#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>
#include <strata/modes/jacobians.h>

namespace strata::detail {
namespace {

Shape joined(Shape first, const Shape& second) {
  std::ranges::copy(second, std::back_inserter(first));
  return first;
}

/// Applies the linear `map` to each tensor that has one 1 in `like[index]` and nothing elsewhere.
/// Each result has a first dimension for the position of that 1.
std::vector<Tensor> apply_to_basis(const FlatFunction& map, std::span<const Tensor> like,
                                   size_t index) {
  const Tensor& model = like[index];
  if (is_complex(model.dtype())) {
    throw TypeError(
        "one matrix cannot hold the derivatives by both parts of a complex number; jacfwd takes "
        "real inputs and jacrev real results, so pass them through view_as_real");
  }
  const Tensor positions = arange(model.sym_numel(), model.device());
  const Tensor basis = (positions.unsqueeze(1) == positions)
                           .to(model.dtype())
                           .view(joined({model.sym_numel()}, model.sym_sizes()));
  const auto of_one = [&](const Tensor& direction) {
    std::vector<Tensor> directions(like.size());
    directions[index] = direction;
    return map(directions);
  };
  return vmap(of_one, {.randomness = Randomness::same})(basis);
}

}  // namespace

FlatJacobian jacobian_by_rows(const FlatFunction& f, std::span<const Tensor> inputs) {
  const FlatVjp vjp = vjp_flat(f, inputs);
  FlatJacobian jacobian;
  for (const Tensor& output : vjp.outputs) {
    std::vector<Tensor> row = apply_to_basis(vjp.pullback, vjp.outputs, jacobian.size());
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = row[i].reshape(joined(output.sym_sizes(), inputs[i].sym_sizes()));
    }
    jacobian.push_back(std::move(row));
  }
  return jacobian;
}

FlatJacobian jacobian_by_columns(const FlatFunction& f, std::span<const Tensor> inputs) {
  const auto push = [&](std::span<const Tensor> tangents) {
    return jvp_flat(f, inputs, tangents).tangents;
  };
  FlatJacobian jacobian(inputs.empty() ? push({}).size() : 0);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::vector<Tensor> column = apply_to_basis(push, inputs, i);
    jacobian.resize(column.size());
    for (size_t o = 0; o < column.size(); ++o) {
      const Shape output(column[o].sym_sizes().begin() + 1, column[o].sym_sizes().end());
      jacobian[o].push_back(
          movedim(column[o], 0, -1).reshape(joined(output, inputs[i].sym_sizes())));
    }
  }
  return jacobian;
}

}  // namespace strata::detail

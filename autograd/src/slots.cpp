#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/slots.h>
#include <strata/dispatch/detail/twin_names.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/reductions.h>

namespace strata::autograd {
namespace {

bool is_complex_tensor(const Tensor& x) { return x.defined() && is_complex(x.dtype()); }

void conjugate_each(std::span<Tensor> tensors) {
  for (Tensor& x : tensors) {
    x = is_complex_tensor(x) ? conj(x) : x;
  }
}

}  // namespace

Needs differentiable_outputs(const Op& op, Arguments results) {
  const detail::TableGuard guard;
  const detail::Table& table = guard.load(op.record());
  Needs flows;
  for (size_t i = 0; i < results.size(); ++i) {
    for_each_slot(std::span(op.schema().results).subspan(i), results.subspan(i, 1),
                  [&](const Tensor& tensor) {
                    flows.push_back(has_gradient(tensor) && table.differentiates_result(i));
                  });
  }
  return flows;
}

Tensor conform(Tensor grad, const GradientSpec& spec, size_t slot) {
  if (!spec.has_shape(grad.sym_sizes())) {
    const Shape shape = spec.shape;
    if (!broadcasts_to(shape, grad.sym_sizes())) {
      throw AutogradError(
          "the gradient for tensor argument {} has shape {}, but the argument has {}", slot,
          grad.sym_sizes(), shape);
    }
    grad = sum_to_size(grad, shape);
  }
  if (grad.dtype() != spec.dtype) {
    grad = grad.to(spec.dtype);
  }
  if (grad.device() != spec.device) {
    grad = grad.to(spec.device);
  }
  return grad;
}

void throw_missing_rule(const Op& op, std::string_view advice) {
  if (const std::optional<Op> pure = op.functional_form()) {
    throw MissingRuleError(
        "its kernel ran in the place of its pure form {}, so it has no derivative here. If it "
        "draws random numbers or has effects, clone() the arguments that share memory; if that "
        "form calls it, give the form a rule",
        *pure);
  }
  // Under a transform, a writing operator arrives as its pure twin.
  if (op.schema().is_mutating() || detail::is_twin(op)) {
    throw MissingRuleError(
        "{}. Since it writes, a rule takes the new values of the written arguments for its first "
        "results; or name a pure operator that returns those values in writes_result_of()",
        advice);
  }
  throw MissingRuleError("{}", advice);
}

void throw_missing_vjp_rule(const Op& op) {
  throw_missing_rule(
      op, "the operator has no vjp rule; add one with .vjp(), or detach() its arguments");
}

Gradients run_pullback(const Op& op, const Pullback* pullback,
                       std::span<const GradientSpec> outputs, std::span<Tensor> grads,
                       const Needs& needs) {
  if (pullback == nullptr) {
    throw_missing_vjp_rule(op);
  }
  for (size_t i = 0; i < grads.size(); ++i) {
    if (const GradientSpec& spec = outputs[i]; !grads[i].defined() &&
                                               has_gradient_dtype(spec.dtype) &&
                                               !pullback->skips_unused_results()) {
      grads[i] = zeros(spec.shape, {spec.dtype, spec.device});
    }
  }
  // The rule gives `grad * slope`, and `grad * conj(slope)` is `conj(conj(grad) * slope)`.
  const bool conjugates =
      std::ranges::any_of(grads, is_complex_tensor) && op.has_tag(Tag::holomorphic);
  if (conjugates) [[unlikely]] {
    conjugate_each(grads);
  }
  const auto versions = [&] {
    uint64_t total = 0;
    for (const Tensor& grad : grads) {
      total += grad.defined() ? grad.storage().version() : 0;
    }
    return total;
  };
  const uint64_t before = versions();
  Gradients input_grads = pullback->run(grads, needs);
  if (versions() != before) {
    throw AutogradError(
        "the vjp rule wrote to the gradient that it was given, which others may share; write to a "
        "clone");
  }
  std::ranges::fill(grads, Tensor());
  if (input_grads.size() != needs.size()) {
    throw AutogradError("the vjp rule gave {} gradients for {} tensor arguments",
                        input_grads.size(), needs.size());
  }
  if (conjugates) [[unlikely]] {
    conjugate_each(input_grads);
  }
  return input_grads;
}

void throw_written(const TensorSpec& saved, std::string_view how) {
  throw AutogradError(
      "a {}{} tensor that was saved for backward has since been written to, {}; write to a clone, "
      "or use the operator that returns a new tensor",
      saved.dtype, saved.shape, how);
}

void check_unchanged(const Tensor& saved, detail::ContentStamp stamp) {
  if (stamp.matches(saved)) [[likely]] {
    return;
  }
  const Storage& storage = saved.storage();
  const char* const writer = storage.last_writer();
  throw_written(saved.spec(),
                writer == nullptr
                    ? "through a pointer"
                    : fmt::format("last by {}{}", writer,
                                  storage.is_exposed() ? " or through a pointer" : ""));
}

}  // namespace strata::autograd

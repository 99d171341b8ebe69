#include "families/pointwise.h"

#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>

#include <functional>

#include "cpu/chain.h"
#include "families/in_place.h"
#include "families/pointwise_form.h"

namespace strata {
namespace {

void add_kernel_and_tag(const OpBuilder<Op>& op, const pointwise::Form& form,
                        SourceLocation where) {
  op.kernel(Key::cpu, pointwise::cpu_kernel(op.schema(), form), where).tag(Tag::pointwise, where);
}

/// Blames the first argument that has a dtype that `is_wrong`.
template <class Predicate>
DType require_promoted(const PointwiseCall& call, Predicate is_wrong, std::string_view wanted) {
  if (is_wrong(call.promoted)) [[unlikely]] {
    size_t culprit = 0;
    while (!is_wrong(call.dtype_of(culprit))) {
      ++culprit;
    }
    call.refuse(culprit, wanted);
  }
  return call.promoted;
}

/// `batch_pointwise` lets every operand keep float32's precision beside half types. A loop rounds
/// all but the `exact` ones first, so its batch must too.
BatchResult batch_rounded(const BatchCall& call, size_t exact) {
  const DType dtype = example_result(call).dtype;
  if (!is_half_precision(dtype)) {
    return batch_pointwise(call);
  }
  Values args(call.args.begin(), call.args.end());
  for (size_t i = 0; i < args.size(); ++i) {
    if (!args[i].is_tensor() || (i >= exact && is_known(example_spec(call, i).numel() == 1))) {
      continue;
    }
    if (const auto& x = args[i].as<Tensor>(); x.dtype() != DType::boolean && !x.spec().is_number) {
      args[i] = to(x, dtype);
    }
  }
  BatchCall rounded = call;
  rounded.args = args;
  return batch_pointwise(rounded);
}

}  // namespace

void PointwiseCall::refuse(size_t argument, std::string_view wanted) const {
  throw TypeError("argument '{}' has dtype {}, but must be {}", name_of(argument),
                  dtype_of(argument), wanted);
}

void PointwiseCall::require_room(size_t argument) const {
  if (args[argument].is_number()) {
    strata::require_room(args[argument].as<Scalar>(), promoted, name_of(argument));
  }
}

void require_room(const Scalar& number, DType dtype, std::string_view name) {
  if (number.fits(dtype)) {
    return;
  }
  const bool wraps = dtype == DType::uint8 && number.is_integer() && number.word() < 0 &&
                     number.word() >= -UINT8_MAX;
  if (!wraps) {
    throw ValueError("argument '{}' is {}, which {} has no room for", name, number, dtype);
  }
}

void require_no_dims(const TensorSpec& tensor, std::string_view name) {
  if (tensor.dim() != 0) {
    throw ShapeError("argument '{}' has shape {}, but must have no dimensions", name, tensor.shape);
  }
}

DType any_dtype(const PointwiseCall& call) { return call.promoted; }

DType to_floating(const PointwiseCall& call) {
  return is_floating(call.promoted) ? call.promoted : default_dtype;
}

DType only_floating(const PointwiseCall& call) {
  return require_promoted(call, std::not_fn(is_floating), "floating");
}

DType not_floating(const PointwiseCall& call) {
  return require_promoted(call, is_floating, "an integer or bool");
}

DType not_bool(const PointwiseCall& call) {
  return require_promoted(
      call, [](DType dtype) { return dtype == DType::boolean; }, "an integer or floating");
}

OpBuilder<Op> define_pointwise(Library& lib, std::string_view schema, const Pointwise& how,
                               SourceLocation where) {
  OpBuilder<Op> functional = lib.define(schema, where);
  const size_t arguments = functional.schema().arguments.size();
  const pointwise::Form form{how, arguments};
  cpu::offer_to_chains(functional, how.loop);
  functional.shape(
      [form](ShapeContext& context, Arguments args) {
        ResultSpecs results;
        results.emplace_back(pointwise::plan_call(form, context.op().schema(), args).result);
        return results;
      },
      where);
  add_kernel_and_tag(functional, form, where);
  functional.batch(
      [exact = how.exact](const BatchCall& call) { return batch_rounded(call, exact); }, where);
  if (how.is_predicate) {
    functional.tag(Tag::non_differentiable, where);
  }
  const auto derive = [&](Schema derived, size_t destination) {
    add_kernel_and_tag(define_written_form(lib, std::move(derived), functional, where),
                       {how, arguments, destination}, where);
  };
  if (how.in_place) {
    Schema derived = in_place_schema(functional.schema());
    if (how.in_place_overload != nullptr) {
      derived.overload = how.in_place_overload;
    }
    derive(std::move(derived), 0);
  }
  if (how.out) {
    derive(out_schema(functional.schema()), arguments);
  }
  return functional;
}

}  // namespace strata

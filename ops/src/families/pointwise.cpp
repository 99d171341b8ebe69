#include "families/pointwise.h"

#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>

#include <functional>
#include <map>
#include <string>

#include "families/in_place.h"
#include "pointwise/out_forms.h"

namespace strata {
namespace {

struct PointwiseOverload {
  PointwiseRule rule;
  std::vector<PointwiseForm> forms;
};

/// By name and then by overload name. Written only while the built-ins are being defined.
auto& pointwise_overloads() {
  // Never destroyed, so that it serves static destructors too.
  static auto* const all =
      new std::map<std::string, std::map<std::string, PointwiseOverload>, std::less<>>;
  return *all;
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
  return is_inexact(call.promoted) ? call.promoted : default_dtype;
}

DType only_floating(const PointwiseCall& call) {
  return require_promoted(call, std::not_fn(is_inexact), "floating");
}

DType not_floating(const PointwiseCall& call) {
  return require_promoted(call, is_inexact, "an integer or bool");
}

DType not_bool(const PointwiseCall& call) {
  return require_promoted(
      call, [](DType dtype) { return dtype == DType::boolean; }, "an integer or floating");
}

OpBuilder<Op> define_pointwise(Library& lib, std::string_view schema, const PointwiseRule& rule,
                               SourceLocation where) {
  OpBuilder<Op> functional = lib.define(schema, where);
  const std::string& overload_name = functional.schema().overload;
  PointwiseOverload& overload =
      pointwise_overloads()[functional.name()][overload_name.empty() ? "default" : overload_name];
  overload = {rule, {}};
  const auto add_form = [&](const OpBuilder<Op>& op) {
    overload.forms.emplace_back(op.tag(Tag::pointwise, where), overload.rule,
                                functional.schema().arguments.size());
  };

  add_form(functional);
  functional.shape(
      [form = overload.forms[0]](ShapeContext& /*context*/, Arguments args) {
        ResultSpecs results;
        results.emplace_back(form.resolve(args).result);
        return results;
      },
      where);
  functional.batch(
      [exact = rule.exact](const BatchCall& call) { return batch_rounded(call, exact); }, where);
  if (rule.is_predicate) {
    functional.tag(Tag::non_differentiable, where);
  }
  if (rule.complex == OnComplex::holomorphic) {
    functional.tag(Tag::holomorphic, where);
  }
  if (rule.in_place) {
    Schema derived = in_place_schema(functional.schema());
    if (rule.in_place_overload != nullptr) {
      derived.overload = rule.in_place_overload;
    }
    add_form(define_written_form(lib, std::move(derived), functional, where));
  }
  add_form(define_written_form(lib, pointwise_out_schema(functional.schema()), functional, where));
  return functional;
}

std::vector<PointwiseForm> pointwise_forms(std::string_view name) {
  (void)find_op(name);  // The first use of the registry defines the built-ins.
  const size_t dot = name.find('.');
  std::vector<PointwiseForm> forms;
  if (const auto found = pointwise_overloads().find(name.substr(0, dot));
      found != pointwise_overloads().end()) {
    for (const auto& [overload_name, overload] : found->second) {
      if (dot == std::string_view::npos || overload_name == name.substr(dot + 1)) {
        forms.insert(forms.end(), overload.forms.begin(), overload.forms.end());
      }
    }
  }
  if (forms.empty()) {
    throw DispatchError(
        "pointwise_forms: '{}' names no built-in pointwise primitive; give the name of a "
        "functional "
        "form, such as 'aten::add' or 'aten::add.Tensor'",
        name);
  }
  return forms;
}

}  // namespace strata

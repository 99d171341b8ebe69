#include "families/pointwise.h"

#include <strata/core/promotion.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>
#include <optional>
#include <string>

#include "cpu/chain.h"
#include "families/in_place.h"
#include "families/shortcuts.h"

namespace strata {
namespace {

/// Stands for the destination of a form that has none.
constexpr size_t no_destination = std::numeric_limits<size_t>::max();

/// One form of an operator.
struct Form {
  Pointwise how;
  /// How many leading arguments the functional form has.
  size_t arguments = 0;
  /// The argument that receives the result.
  size_t destination = no_destination;
};

// The shape rule.

using Specs = SmallVector<const TensorSpec*, cpu::max_inputs>;

/// Which of two dimensions, counted from the end, lies further out in memory, according to the
/// first operand that steps along both: 1 for `a`, -1 for `b`, and 0 if none does.
int compare_dims(const Specs& operands, int64_t a, int64_t b) {
  for (const TensorSpec* spec : operands) {
    const auto stride_along = [&](int64_t dim) -> std::optional<SymInt> {
      const int64_t d = dim + spec->dim();
      if (d < 0 || is_known(spec->shape[d] == 1) || is_known(spec->strides[d] == 0)) {
        return std::nullopt;
      }
      return spec->strides[d];
    };
    const std::optional<SymInt> along_a = stride_along(a);
    const std::optional<SymInt> along_b = stride_along(b);
    if (along_a && along_b) {
      return lies_outside(*along_a, *along_b) ? 1 : -1;
    }
  }
  return 0;
}

/// The order, outermost first, in which the operands would have the result's dimensions lie.
Dims merged_dim_order(const Specs& operands, int64_t rank) {
  Dims order(static_cast<size_t>(rank));
  std::iota(order.begin(), order.end(), 0);
  // An insertion sort that steps over the pairs that no operand decides.
  for (int64_t start = 1; start < rank; ++start) {
    int64_t moving = start;
    for (int64_t other = start - 1; other >= 0; --other) {
      const int verdict = compare_dims(operands, order[moving] - rank, order[other] - rank);
      if (verdict < 0) {
        break;
      }
      if (verdict > 0) {
        std::swap(order[moving], order[other]);
        moving = other;
      }
    }
  }
  return order;
}

/// Throws the ShapeError for the first pair of arguments that do not broadcast together.
void blame_a_pair(const Schema& schema, Arguments args) {
  for (size_t b = 1; b != args.size(); ++b) {
    for (size_t a = 0; a != b; ++a) {
      if (args[a].is_tensor() && args[b].is_tensor()) {
        (void)broadcast_shapes(args[a].as<Tensor>().sym_sizes(), args[b].as<Tensor>().sym_sizes(),
                               schema.arguments[a].name, schema.arguments[b].name);
      }
    }
  }
}

DType working_dtype(const Pointwise& how, const Schema& schema, Arguments args) {
  Promotion promotion;
  for (const Value& operand : args.first(std::min(how.operands, args.size()))) {
    if (operand.is_tensor()) {
      promotion.add(operand.as<Tensor>().spec());
    } else if (operand.is_number()) {
      promotion.add(operand.as<Scalar>());
    }
  }
  return how.dtype({schema, args, promotion.result()});
}

[[gnu::noinline]] Shape broadcast_shape(const Schema& schema, Arguments args) {
  Shape shape;
  try {
    for_each_tensor(
        args, [&](const Tensor& tensor) { shape = broadcast_shapes(shape, tensor.sym_sizes()); });
  } catch (const ShapeError&) {
    blame_a_pair(schema, args);
    throw;
  }
  return shape;
}

[[gnu::noinline]] Shape merged_strides(const Shape& shape, Arguments args) {
  Specs operands;
  for_each_tensor(args, [&](const Tensor& tensor) { operands.push_back(&tensor.spec()); });
  return dense_strides(shape, merged_dim_order(operands, std::ssize(shape)));
}

/// Whether `part` is the last few sizes of `whole`, down to their expressions.
bool ends_with(const Shape& whole, const Shape& part) {
  return part.size() <= whole.size() &&
         std::equal(part.begin(), part.end(), whole.end() - part.size(),
                    [](SymInt a, SymInt b) { return a.word() == b.word(); });
}

TensorSpec result_spec(const Schema& schema, Arguments args, DType dtype) {
  // Usually one operand has the result's shape, and the others have the end of it.
  const Shape* longest = nullptr;
  bool all_nest = true;
  bool all_contiguous = true;
  for_each_tensor(args, [&](const Tensor& tensor) {
    const Shape* other = &tensor.sym_sizes();
    if (longest == nullptr || other->size() > longest->size()) {
      std::swap(longest, other);
    }
    all_nest = all_nest && (other == nullptr || ends_with(*longest, *other));
    all_contiguous = all_contiguous && tensor.impl().is_contiguous;
  });
  TensorSpec result;
  result.dtype = dtype;
  if (all_nest) {
    result.shape = *longest;
  } else {
    result.shape = broadcast_shape(schema, args);
  }
  result.strides =
      all_contiguous ? contiguous_strides(result.shape) : merged_strides(result.shape, args);
  return result;
}

/// A call that has been validated.
struct Plan {
  DType working_dtype;
  /// Of the functional form.
  TensorSpec result;
};

[[gnu::flatten]] Plan plan_call(const Form& form, const Schema& schema, Arguments args) {
  const Arguments own = args.first(form.arguments);
  const DType dtype = working_dtype(form.how, schema, own);
  Plan plan{dtype, result_spec(schema, own, form.how.is_predicate ? DType::boolean : dtype)};
  if (form.destination != no_destination) {
    check_destination(args[form.destination].as<Tensor>().spec(), plan.result,
                      schema.arguments[form.destination].name);
  }
  return plan;
}

// The CPU kernel.

[[gnu::noinline]] Tensor run_strided(const Form& form, const Schema& schema, Arguments args) {
  Plan plan = plan_call(form, schema, args);
  std::array<cpu::Input, cpu::max_inputs> inputs{};
  std::string_view option;
  for (size_t i = 0; i != form.arguments; ++i) {
    const bool may_be_exact = i >= form.how.exact && is_floating(plan.working_dtype);
    if (args[i].is_tensor()) {
      const auto& tensor = args[i].as<Tensor>();
      inputs[i] = {.tensor = &tensor, .is_exact = may_be_exact && tensor.numel() == 1};
    } else if (args[i].is_number()) {
      inputs[i] = {.number = &args[i].as<Scalar>(), .is_exact = may_be_exact};
    } else if (!args[i].is_none()) {
      option = args[i].as<std::string>();
    }
  }
  const bool has_destination = form.destination != no_destination;
  const bool writes_directly =
      has_destination && (!form.how.can_fail || is_floating(plan.working_dtype));
  Tensor result = writes_directly ? args[form.destination].as<Tensor>()
                                  : Tensor::allocate(std::move(plan.result));
  cpu::map_elements(result, std::span(inputs).first(form.arguments), plan.working_dtype,
                    form.how.loop, option);
  if (writes_directly || !has_destination) {
    return result;
  }
  const auto& destination = args[form.destination].as<Tensor>();
  cpu::copy_elements(destination, result);
  return destination;
}

// Most calls are on contiguous tensors of one dtype that are too small for threads, and are alike
// or repeat along the leading dimensions, as a bias does. They have nothing to promote or convert,
// so they skip the shape rule and the engine, and go to the loop as one block.

/// Whether a new tensor would get these very strides, those of its dimensions of size 1 included.
bool has_plain_strides(const TensorSpec& spec) {
  int64_t stride = 1;
  for (size_t d = spec.shape.size(); d-- != 0;) {
    if (spec.strides[d].word() != stride) {
      return false;
    }
    stride *= spec.shape[d].word();
  }
  return true;
}

bool can_be_one_block(const detail::TensorImpl& tensor) {
  return tensor.is_contiguous && tensor.spec.dtype >= DType::float32 && !tensor.spec.is_number &&
         tensor.numel.word() > 0 && tensor.numel.word() < 2 * cpu::elementwise_grain;
}

bool is_alike(const detail::TensorImpl& a, const detail::TensorImpl& b) {
  return a.is_contiguous && a.spec.dtype == b.spec.dtype && !a.spec.is_number &&
         std::ranges::equal(a.spec.shape, b.spec.shape, {}, &SymInt::word, &SymInt::word);
}

bool overlap_in_part(const std::byte* a, const std::byte* b, int64_t bytes) {
  return a != b && std::less()(a, b + bytes) && std::less()(b, a + bytes);
}

/// Room for an input that the loop cannot read in place: a number, or the repeats of a tensor.
union Spare {
  float single;
  double wide;
  std::array<std::byte, 2048> bytes;
};

/// Makes `tensor` input `i` of the block for `model`, if it is one element or if it repeats along
/// the leading dimensions and there is room for that.
[[gnu::noinline]] bool repeat_into(cpu::Block& block, size_t i, const Tensor& tensor,
                                   const TensorSpec& model, Spare& spare) {
  const TensorSpec& spec = tensor.spec();
  if (spec.dtype != model.dtype || spec.is_number || !ends_with(model.shape, spec.shape)) {
    return false;
  }
  const auto item = static_cast<size_t>(element_size(spec.dtype));
  block.in[i] = &spare;
  if (std::ranges::all_of(spec.strides, [](SymInt stride) { return stride.word() == 0; })) {
    block.repeated |= 1U << i;
    std::memcpy(&spare, tensor.raw_data(), item);
    return true;
  }
  const size_t wanted = static_cast<size_t>(block.count) * item;
  if (!tensor.impl().is_contiguous || wanted > spare.bytes.size()) {
    return false;
  }
  size_t filled = static_cast<size_t>(tensor.numel()) * item;
  std::memcpy(&spare, tensor.raw_data(), filled);
  for (; filled < wanted; filled *= 2) {
    std::memcpy(spare.bytes.data() + filled, &spare, std::min(filled, wanted - filled));
  }
  return true;
}

/// Returns an undefined tensor for a call that needs the engine. `N` is the number of arguments of
/// the functional form: a constant, so that the loop over them unrolls. `leader` is the argument
/// whose shape the result has.
template <size_t N>
Tensor run_as_one_block(const Form& form, const Schema& schema, Arguments args,
                        const Value& leader) {
  const bool has_destination = form.destination != no_destination;
  if (!leader.is_tensor()) {
    return {};
  }
  const auto& model = leader.as<Tensor>();
  const detail::TensorImpl& impl = model.impl();
  if (!can_be_one_block(impl) ||
      (!has_destination && (form.how.is_predicate || !has_plain_strides(impl.spec)))) {
    return {};
  }
  cpu::Block block{.dtype = impl.spec.dtype, .count = impl.numel.word(), .option = {}};
  std::byte* const model_data = model.raw_data();
  std::array<Spare, N> spares;  // NOLINT(cppcoreguidelines-pro-type-member-init)
#pragma GCC unroll 4
  for (size_t i = 0; i != N; ++i) {
    const Value& argument = args[i];
    if (&argument == &leader) {
      block.in[i] = model_data;
    } else if (argument.is_tensor()) {
      const auto& tensor = argument.as<Tensor>();
      if (!is_alike(tensor.impl(), impl)) [[unlikely]] {
        // The operands, and not `out`, must give the result its shape.
        if (args.size() > N || !repeat_into(block, i, tensor, impl.spec, spares[i])) {
          return {};
        }
        continue;
      }
      const std::byte* const data = tensor.raw_data();
      if (has_destination &&
          overlap_in_part(data, model_data, block.count * element_size(block.dtype))) {
        return {};
      }
      block.in[i] = data;
    } else if (argument.is_number()) {
      if (block.dtype == DType::float32) {
        spares[i].single = argument.as<Scalar>().to<float>();
      } else {
        spares[i].wide = argument.as<Scalar>().to<double>();
      }
      block.in[i] = &spares[i];
      block.repeated |= 1U << i;
    } else if (!argument.is_none()) {
      block.option = argument.as<std::string>();
    }
  }
  if (form.how.dtype({schema, args.first(N), block.dtype}) != block.dtype) {
    return {};
  }
  Tensor result = has_destination ? model : Tensor::allocate_like(model);
  block.out = has_destination ? model_data : result.storage().data();
  form.how.loop(block);
  return result;
}

template <size_t N>
[[gnu::noinline]] Tensor run_otherwise(const Form& form, const Schema& schema, Arguments args) {
  if constexpr (N > 1) {
    if (form.destination == no_destination) {
      if (Tensor result = run_as_one_block<N>(form, schema, args, args[1]); result.defined()) {
        return result;
      }
    }
  }
  return run_strided(form, schema, args);
}

template <size_t N>
Tensor run(const Form& form, const Op& op, Arguments args) {
  // An `out` argument comes after those of the functional form; `self` comes first.
  Tensor result = run_as_one_block<N>(form, op.schema(), args, args[args.size() > N ? N : 0]);
  if (!result.defined()) {
    result = run_otherwise<N>(form, op.schema(), args);
  }
  return result;
}

/// All inlined, so that the compiler knows the kind of each value and drops the tests of it.
template <class... Args>
[[gnu::flatten]] Tensor run_typed(const Form& form, const Op& op, const Args&... args) {
  return run<sizeof...(Args)>(form, op, detail::borrow_all(args...));
}

using Runner = Tensor (*)(const Form&, const Op&, Arguments);

/// A kernel that typed calls reach without boxing, or null if the schema has other arguments.
template <class... Args>
detail::KernelPtr typed_kernel(const Schema& schema, const Form& form) {
  const auto is_type_of = [](const detail::CppType& type, const Parameter& parameter) {
    return type == parameter.type;
  };
  if (form.arguments != sizeof...(Args) ||
      !std::ranges::equal(detail::cpp_types<Args...>, schema.arguments, is_type_of)) {
    return nullptr;
  }
  return detail::make_typed_kernel<Tensor, Args...>(
      schema, [form](const Op& op, const Args&... args) { return run_typed(form, op, args...); });
}

detail::KernelPtr cpu_kernel(const Schema& schema, const Form& form) {
  // The signatures that are called often enough for boxing to show.
  for (const auto make :
       {typed_kernel<Tensor>, typed_kernel<Tensor, Tensor>, typed_kernel<Tensor, Scalar>,
        typed_kernel<Tensor, std::string>, typed_kernel<Tensor, Tensor, Tensor>,
        typed_kernel<Tensor, Tensor, Scalar>, typed_kernel<Tensor, Scalar, Scalar>,
        typed_kernel<Tensor, Tensor, Tensor, Scalar>}) {
    if (detail::KernelPtr kernel = make(schema, form)) {
      return kernel;
    }
  }
  static constexpr std::array<Runner, cpu::max_inputs> runners = {run<1>, run<2>, run<3>, run<4>};
  const Runner runner = runners.at(form.arguments - 1);
  return detail::make_boxed_kernel([form, runner](const Op& op, Arguments args) {
    return detail::collect_results<Values>([&] { return runner(form, op, args); });
  });
}

void add_kernel_and_tag(const OpBuilder<Op>& op, const Form& form, SourceLocation where) {
  op.kernel(Key::cpu, cpu_kernel(op.schema(), form), where).tag(Tag::pointwise, where);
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
  if (dtype != DType::float16 && dtype != DType::bfloat16) {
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
  const Form form{how, arguments};
  cpu::offer_to_chains(functional, how.loop);
  functional.shape(
      [form](ShapeContext& context, Arguments args) {
        ResultSpecs results;
        results.emplace_back(plan_call(form, context.op().schema(), args).result);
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

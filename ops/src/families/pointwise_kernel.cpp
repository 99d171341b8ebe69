#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <string>

#include "families/pointwise_form.h"

// Hands a pointwise call to its loop.
namespace strata::pointwise {
namespace {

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
  return tensor.is_contiguous && is_floating(tensor.spec.dtype) &&
         !is_half_precision(tensor.spec.dtype) && !tensor.spec.is_number &&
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
    std::memcpy(&spare, tensor.borrowed_raw_data(), item);
    return true;
  }
  const size_t wanted = static_cast<size_t>(block.count) * item;
  if (!tensor.impl().is_contiguous || wanted > spare.bytes.size()) {
    return false;
  }
  size_t filled = static_cast<size_t>(tensor.numel()) * item;
  std::memcpy(&spare, tensor.borrowed_raw_data(), filled);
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
  std::byte* const model_data = model.borrowed_raw_data();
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
      const std::byte* const data = tensor.borrowed_raw_data();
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
  block.out = has_destination ? model_data : result.storage().borrowed_data();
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

}  // namespace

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

}  // namespace strata::pointwise

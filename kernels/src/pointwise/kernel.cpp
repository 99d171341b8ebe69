// The CPU kernel of every pointwise primitive: it finds the call's plan, and runs its program.
#include "pointwise/kernel.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "pointwise/call_plan.h"
#include "register.h"

namespace strata::cpu {
namespace {

Tensor run_boxed(const PointwiseKernel& kernel, Arguments args);

/// A tensor argument whose handle has been followed once and for all.
struct OpenTensor {
  const Tensor& handle;
  const detail::TensorImpl& impl;
};

// The forms of an argument: as this file holds it, as a plan reads it, and as the caller gave it.

OpenTensor opened(const Tensor& tensor) { return {tensor, tensor.impl()}; }
const detail::TensorImpl& for_plan(const OpenTensor& tensor) { return tensor.impl; }
const Tensor& as_given(const OpenTensor& tensor) { return tensor.handle; }

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): all are the caller's own arguments.
template <class T>
const T& opened(const T& argument) {
  return argument;
}
template <class T>
const T& for_plan(const T& argument) {
  return argument;
}
template <class T>
const T& as_given(const T& argument) {
  return argument;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

/// Null unless the argument is a tensor.
template <class T>
const Tensor* tensor_in(const T& argument) {
  if constexpr (std::is_same_v<T, OpenTensor>) {
    return &argument.handle;
  } else if constexpr (std::is_same_v<T, Value>) {
    return argument.is_tensor() ? &argument.template as<Tensor>() : nullptr;
  } else {
    return nullptr;
  }
}

/// For a call whose destination overlaps inputs: makes it again on copies of those.
[[gnu::noinline]] Tensor run_on_snapshots(const PointwiseKernel& kernel, const CallPlan& plan,
                                          Arguments args) {
  const std::byte* const out = args[plan.target()].as<Tensor>().borrowed_raw_data();
  Values apart(args.begin(), args.end());
  for (size_t i = 0; i != args.size(); ++i) {
    const Tensor* const input = tensor_in(args[i]);
    if (input != nullptr && plan.is_clobbered(i, input->borrowed_raw_data(), out)) {
      apart[i] = snapshot(*input);
    }
  }
  return run_boxed(kernel, apart);
}

[[gnu::noinline]] Tensor run_and_copy(const CallPlan& plan, std::byte** operands,
                                      const Tensor& destination) {
  const Tensor result = Tensor::allocate(plan.result());
  operands[0] = result.borrowed_raw_data();
  plan.program().run(operands);
  copy_elements(destination, result);
  return destination;
}

/// Calls `f` with the arguments boxed, out of line, so that the usual call does not pay for that.
template <class F, class... Args>
[[gnu::noinline]] auto with_boxed(F f, const Args&... args) {
  if constexpr ((std::is_same_v<Args, Value> && ...)) {
    return f(std::array{args...});
  } else {
    return f(detail::borrow_all(args...));
  }
}

Tensor run_into_new(const CallPlan& plan, std::byte** operands, const Tensor* const* tensors) {
  Tensor result = plan.output() == CallPlan::Output::like_argument
                      ? Tensor::allocate_like(*tensors[plan.target()])
                      : Tensor::allocate(plan.result());
  operands[0] = result.storage().borrowed_data();
  plan.program().run(operands);
  return result;
}

template <class... Args>
Tensor run_planned(const PointwiseKernel& kernel, const CallPlan& plan, const Args&... args) {
  std::array<std::byte*, sizeof...(Args) + 2> operands;
  size_t index = 0;
  ((operands[index + 1] = plan.argument(index).address(for_plan(args)), ++index), ...);
  operands.back() = nullptr;
  const std::array tensors = {tensor_in(args)...};
  if (plan.output() == CallPlan::Output::like_argument ||
      plan.output() == CallPlan::Output::allocated) {
    return run_into_new(plan, operands.data(), tensors.data());
  }
  const Tensor& destination = *tensors[plan.target()];
  operands[0] = operands[plan.target() + 1];
  if (plan.target() != 0) {
    operands[sizeof...(Args)] = nullptr;  // `out` is no input, so the operands end here.
  }
  if (plan.output() == CallPlan::Output::copied) [[unlikely]] {
    return run_and_copy(plan, operands.data(), destination);
  }
#pragma GCC unroll 5
  for (size_t i = 0; i != sizeof...(Args); ++i) {
    if (tensors[i] != nullptr && i != plan.target() &&
        plan.is_clobbered(i, operands[i + 1], operands[0])) [[unlikely]] {
      return with_boxed(
          [&kernel, &plan](Arguments boxed) { return run_on_snapshots(kernel, plan, boxed); },
          as_given(args)...);
    }
  }
  plan.program().run(operands.data());
  return destination;
}

/// Calls `f` with each of the values as an argument of its own.
template <size_t N = 1, class F>
Tensor spread_values(Arguments args, const F& f) {
  if constexpr (N <= max_inputs) {
    if (args.size() != N) {
      return spread_values<N + 1>(args, f);
    }
  }
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return f(args[I]...);
  }(std::make_index_sequence<N>());
}

/// For a thread that has no cache.
[[gnu::noinline]] Tensor run_uncached(const PointwiseKernel& kernel, Arguments args) {
  CallPlan plan;
  plan.assign(kernel, args);
  return spread_values(args,
                       [&](const auto&... each) { return run_planned(kernel, plan, each...); });
}

/// Finds or makes the plan of a call, with its numbers, and puts it first in its bucket. Null for a
/// thread that can have no cache.
template <class... Args>
[[gnu::noinline, gnu::flatten]] CallPlan* prepare_plan(const PointwiseKernel& kernel,
                                                       const Args&... args) {
  CallPlanCache* const cache = CallPlanCache::acquire();
  if (cache == nullptr) {
    return nullptr;
  }
  CallPlanCache::Bucket& bucket = cache->bucket(kernel, for_plan(opened(args))...);
  // Each that is passed over moves one place back.
  CallPlan* plan = nullptr;
  for (CallPlan*& place : bucket) {
    std::swap(plan, place);
    if (plan != nullptr && plan->matches(kernel, for_plan(opened(args))...)) {
      bucket[0] = plan;
      if (!plan->has_numbers(args...)) {
        with_boxed([plan](Arguments boxed) { plan->update_numbers(boxed); }, args...);
      }
      return plan;
    }
  }
  plan = bucket[0] = &cache->recycle();
  with_boxed([&kernel, plan](Arguments boxed) { plan->assign(kernel, boxed); }, args...);
  return plan;
}

template <class... Args>
Tensor run_pointwise(const PointwiseKernel& kernel, const Args&... args) {
  CallPlanCache* const cache = CallPlanCache::current();
  const CallPlan* plan = cache != nullptr ? cache->bucket(kernel, for_plan(args)...)[0] : nullptr;
  if (plan == nullptr || !plan->matches(kernel, for_plan(args)...) || !plan->has_numbers(args...))
      [[unlikely]] {
    plan = prepare_plan(kernel, as_given(args)...);
    if (plan == nullptr) {
      return with_boxed([&kernel](Arguments boxed) { return run_uncached(kernel, boxed); },
                        as_given(args)...);
    }
  }
  return run_planned(kernel, *plan, args...);
}

[[gnu::flatten]] Tensor run_boxed(const PointwiseKernel& kernel, Arguments args) {
  return spread_values(args, [&](const auto&... each) { return run_pointwise(kernel, each...); });
}

/// Not a `detail::TypedKernel`, whose entry would be one more call.
template <class... Args>
class TypedPointwiseKernel final : public detail::Kernel {
 public:
  explicit TypedPointwiseKernel(const PointwiseKernel& kernel) : kernel_(kernel) {
    typed_entry = reinterpret_cast<void (*)()>(&enter);
    signature = &detail::signature_tag<Tensor, Args...>;
  }

  Values call(const Op& op, Arguments args, Mode* /*mode*/) const override {
    return detail::collect_results<Values>([&] {
      return detail::with_unboxed<Args...>(
          args, [&](const auto&... each) { return enter(*this, op, each...); });
    });
  }

 private:
  [[gnu::flatten, gnu::noinline]] static Tensor enter(const Kernel& self, const Op& /*op*/,
                                                      const Args&... args) {
    return run_pointwise(static_cast<const TypedPointwiseKernel&>(self).kernel_, opened(args)...);
  }

  PointwiseKernel kernel_;
};

/// A kernel that typed calls reach without boxing, or null if the schema has other arguments.
template <class... Args>
detail::KernelPtr typed_pointwise_kernel(const PointwiseKernel& kernel) {
  const Schema& schema = kernel.form.op().schema();
  const auto is_type_of = [](const detail::CppType& type, const Parameter& parameter) {
    return type == parameter.type;
  };
  if (!std::ranges::equal(detail::cpp_types<Args...>, schema.arguments, is_type_of)) {
    return nullptr;
  }
  return detail::KernelPtr(new TypedPointwiseKernel<Args...>(kernel));
}

detail::KernelPtr make_pointwise_kernel(const PointwiseKernel& kernel) {
  // The signatures that are called often enough for boxing to show.
  for (const auto make :
       {typed_pointwise_kernel<Tensor>, typed_pointwise_kernel<Tensor, Tensor>,
        typed_pointwise_kernel<Tensor, Scalar>, typed_pointwise_kernel<Tensor, std::string>,
        typed_pointwise_kernel<Tensor, Tensor, Tensor>,
        typed_pointwise_kernel<Tensor, Tensor, Scalar>,
        typed_pointwise_kernel<Tensor, Scalar, Scalar>,
        typed_pointwise_kernel<Tensor, Tensor, Tensor, Scalar>,
        typed_pointwise_kernel<Tensor, Tensor, Scalar, Tensor>}) {
    if (detail::KernelPtr typed = make(kernel)) {
      return typed;
    }
  }
  return detail::make_boxed_kernel([kernel](const Op& /*op*/, Arguments args) {
    return detail::collect_results<Values>([&] { return run_boxed(kernel, args); });
  });
}

/// Written only while the built-ins are being defined.
std::unordered_map<const detail::OpRecord*, PointwiseKernel>& registered_loops() {
  // Never destroyed, so that it serves static destructors too.
  static auto* const all = new std::unordered_map<const detail::OpRecord*, PointwiseKernel>;
  return *all;
}

}  // namespace

void register_loop(Library& lib, std::string_view name, BlockFunction loop, Throws throws,
                   SourceLocation where) {
  const bool has_namespace = name.find("::") != std::string_view::npos;
  const std::vector<PointwiseForm> forms =
      pointwise_forms(fmt::format("{}{}", has_namespace ? "" : "aten::", name));
  const BlockFunction complex_loop = complex_loop_of(forms[0].op().schema().bare_name());
  for (const PointwiseForm& form : forms) {
    const PointwiseKernel kernel{form, loop, complex_loop, throws};
    lib.extend(form.op()).kernel(Key::cpu, make_pointwise_kernel(kernel), where);
    if (!form.destination()) {
      registered_loops().insert_or_assign(&form.op().record(), kernel);
    }
  }
}

BlockFunction find_loop(const Op& op, DType working) {
  const auto found = registered_loops().find(&op.record());
  return found != registered_loops().end() ? found->second.loop_for(working) : nullptr;
}

bool loop_may_throw(const Op& op, DType working) {
  return registered_loops().at(&op.record()).may_throw(working);
}

void register_pointwise_kernels(Library& lib) {
  register_activation_loops(lib);
  register_arithmetic_loops(lib);
  register_bound_loops(lib);
  register_division_loops(lib);
  register_elementary_loops(lib);
  register_logic_loops(lib);
  register_rectifier_loops(lib);
  register_rounding_loops(lib);
  register_special_function_loops(lib);
  register_trigonometric_loops(lib);
  for (const std::string_view name : {"complex", "_conj_physical"}) {
    register_loop(lib, name, complex_loop_of(name));
  }
}

}  // namespace strata::cpu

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

const Tensor* tensor_in(const Tensor& tensor) { return &tensor; }
const Tensor* tensor_in(const Scalar& /*number*/) { return nullptr; }
const Tensor* tensor_in(const std::string& /*option*/) { return nullptr; }
const Tensor* tensor_in(const Value& value) {
  return value.is_tensor() ? &value.as<Tensor>() : nullptr;
}

/// For a call whose destination overlaps inputs: makes it again on copies of those.
Tensor run_on_snapshots(const PointwiseKernel& kernel, const CallPlan& plan, Arguments args) {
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

Tensor run_and_copy(const CallPlan& plan, std::byte** operands, const Tensor& destination) {
  const Tensor result = Tensor::allocate(plan.result());
  operands[0] = result.borrowed_raw_data();
  plan.program().run(operands);
  copy_elements(destination, result);
  return destination;
}

/// Calls `f` with the arguments boxed, out of line, so that the usual call does not pay for that.
template <class F, class... Args>
[[gnu::noinline]] auto with_boxed(F f, const Args&... args) {
  return f(detail::borrow_all(args...));
}

template <class... Args>
[[gnu::always_inline]] inline Tensor run_planned(const PointwiseKernel& kernel,
                                                 const CallPlan& plan, const Args&... args) {
  size_t index = 0;
  std::array<std::byte*, sizeof...(Args) + 1> operands = {nullptr, plan.address(index++, args)...};
  const std::array tensors = {tensor_in(args)...};
  if (plan.output() == CallPlan::Output::like_argument ||
      plan.output() == CallPlan::Output::allocated) {
    Tensor result = plan.output() == CallPlan::Output::like_argument
                        ? Tensor::allocate_like(*tensors[plan.target()])
                        : Tensor::allocate(plan.result());
    operands[0] = result.storage().borrowed_data();
    plan.program().run(operands.data());
    return result;
  }
  const Tensor& destination = *tensors[plan.target()];
  if (plan.output() == CallPlan::Output::copied) [[unlikely]] {
    return run_and_copy(plan, operands.data(), destination);
  }
  operands[0] = operands[plan.target() + 1];
#pragma GCC unroll 5
  for (size_t i = 0; i != sizeof...(Args); ++i) {
    if (tensors[i] != nullptr && plan.is_clobbered(i, operands[i + 1], operands[0])) [[unlikely]] {
      return with_boxed(
          [&kernel, &plan](Arguments boxed) { return run_on_snapshots(kernel, plan, boxed); },
          args...);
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

[[gnu::noinline]] Tensor run_boxed_plan(const PointwiseKernel& kernel, const CallPlan& plan,
                                        Arguments args) {
  return spread_values(args,
                       [&](const auto&... each) { return run_planned(kernel, plan, each...); });
}

[[gnu::noinline]] Tensor run_uncached(const PointwiseKernel& kernel, Arguments args) {
  CallPlan plan;
  plan.assign(kernel, args);
  return run_boxed_plan(kernel, plan, args);
}

/// For a call that has no plan yet, or whose numbers are not those of the plan that it `found`.
Tensor plan_and_run(const PointwiseKernel& kernel, uint64_t hash, CallPlan* found, Arguments args) {
  if (found != nullptr) {
    found->update_numbers(args);
    return run_boxed_plan(kernel, *found, args);
  }
  CallPlan* const plan = CallPlanCache::make_room(hash);
  if (plan == nullptr) {
    return run_uncached(kernel, args);
  }
  plan->assign(kernel, args);
  return run_boxed_plan(kernel, *plan, args);
}

template <class... Args>
[[gnu::always_inline]] inline Tensor run_pointwise(const PointwiseKernel& kernel,
                                                   const Args&... args) {
  const uint64_t hash = CallPlan::hash(kernel, args...);
  CallPlan* const plan = CallPlanCache::find(hash, kernel, args...);
  if (plan == nullptr || !plan->has_numbers(args...)) [[unlikely]] {
    return with_boxed(
        [&kernel, hash, plan](Arguments boxed) { return plan_and_run(kernel, hash, plan, boxed); },
        args...);
  }
  return run_planned(kernel, *plan, args...);
}

Tensor run_boxed(const PointwiseKernel& kernel, Arguments args) {
  return spread_values(args, [&](const auto&... each) { return run_pointwise(kernel, each...); });
}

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
  return detail::make_typed_kernel<Tensor, Args...>(
      schema,
      [kernel](const Op& /*op*/, const Args&... args) { return run_pointwise(kernel, args...); });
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
std::unordered_map<const detail::OpRecord*, BlockFunction>& registered_loops() {
  // Never destroyed, so that it serves static destructors too.
  static auto* const all = new std::unordered_map<const detail::OpRecord*, BlockFunction>;
  return *all;
}

}  // namespace

void register_loop(Library& lib, std::string_view name, BlockFunction loop, Throws throws,
                   SourceLocation where) {
  const bool has_namespace = name.find("::") != std::string_view::npos;
  for (const PointwiseForm& form :
       pointwise_forms(fmt::format("{}{}", has_namespace ? "" : "aten::", name))) {
    lib.extend(form.op()).kernel(Key::cpu, make_pointwise_kernel({form, loop, throws}), where);
    if (!form.destination()) {
      registered_loops()[&form.op().record()] = loop;
    }
  }
}

BlockFunction find_loop(const Op& op) {
  const auto found = registered_loops().find(&op.record());
  return found != registered_loops().end() ? found->second : nullptr;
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
}

}  // namespace strata::cpu

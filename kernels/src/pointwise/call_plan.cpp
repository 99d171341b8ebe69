#include "pointwise/call_plan.h"

#include <algorithm>
#include <memory>
#include <new>

namespace strata::cpu {

static_assert(max_inputs == PointwiseForm::max_inputs);

[[gnu::flatten, gnu::noinline]] void CallPlan::assign(const PointwiseKernel& kernel,
                                                      Arguments args) {
  kernel_ = nullptr;
  const PointwiseForm& form = kernel.form;
  PointwiseSpec call = form.resolve(args);
  working_dtype_ = call.working_dtype;
  result_ = std::move(call.result);
  const bool is_reusable = describe_arguments(args);
  choose_output(kernel, args);
  store_numbers(form, args);

  const TensorSpec& out =
      output_ == Output::destination ? args[target_].as<Tensor>().spec() : result_;
  std::array<LoopProgram::Operand, max_inputs + 1> operands;
  // Only a predicate puts other results than bools into a bool tensor, and 0 and 1 need no
  // rounding.
  operands[0] = {&out, out.dtype == DType::boolean ? out.dtype : working_dtype_};
  std::string_view option;
  for (size_t i = 0; i != form.inputs(); ++i) {
    if (args[i].is_tensor()) {
      operands[i + 1] = {&args[i].as<Tensor>().spec(), form.input_dtype(args, i, working_dtype_)};
    } else if (args[i].kind() == Value::Kind::string) {
      option = arguments_[i].text;
    }
  }
  program_.emplace(working_dtype_, std::span(operands).first(form.inputs() + 1),
                   kernel.loop_for(working_dtype_), option);
  kernel_ = is_reusable ? &kernel : nullptr;
}

[[gnu::flatten]] void CallPlan::update_numbers(Arguments args) {
  if (kernel_->form.working_dtype(args) == working_dtype_) {
    store_numbers(kernel_->form, args);
  } else {
    assign(*kernel_, args);
  }
}

bool CallPlan::describe_arguments(Arguments args) {
  bool is_complete = true;
  for (size_t i = 0; i != args.size(); ++i) {
    PlannedArgument& planned = arguments_[i];
    planned.kind = args[i].kind();
    if (args[i].is_tensor()) {
      const auto& tensor = args[i].as<Tensor>();
      // Throws for a tensor without data, whose sizes may be symbolic.
      (void)tensor.borrowed_raw_data();
      const TensorSpec& spec = tensor.spec();
      planned.dtype = spec.dtype;
      planned.is_number = spec.is_number;
      planned.rank = spec.shape.size();
      planned.item_size = tensor.numel() == 0 ? 0 : element_size(spec.dtype);
      is_complete = is_complete && planned.rank <= PlannedArgument::most_dims;
      for (size_t d = 0; is_complete && d != planned.rank; ++d) {
        planned.sizes[d] = spec.shape[d].word();
        planned.strides[d] = spec.strides[d].word();
      }
    } else if (args[i].is_number()) {
      is_complete = is_complete && !args[i].as<Scalar>().is_symbolic();
    } else if (!args[i].is_none()) {
      planned.text = args[i].as<std::string>();
    }
  }
  return is_complete;
}

void CallPlan::choose_output(const PointwiseKernel& kernel, Arguments args) {
  const std::optional<size_t> destination = kernel.form.destination();
  if (!destination) {
    const auto is_like_result = [&](const Value& argument) {
      if (!argument.is_tensor()) {
        return false;
      }
      const detail::TensorImpl& impl = argument.as<Tensor>().impl();
      return impl.is_contiguous && impl.spec.dtype == result_.dtype &&
             identical(impl.spec.shape, result_.shape) &&
             identical(impl.spec.strides, result_.strides);
    };
    target_ = std::ranges::find_if(args, is_like_result) - args.begin();
    output_ = target_ != args.size() ? Output::like_argument : Output::allocated;
    return;
  }
  target_ = *destination;
  output_ = kernel.may_throw(working_dtype_) ? Output::copied : Output::destination;
  const TensorSpec& out = args[target_].as<Tensor>().spec();
  for (size_t i = 0; i != args.size(); ++i) {
    if (args[i].is_tensor()) {
      const TensorSpec& spec = args[i].as<Tensor>().spec();
      arguments_[i].span = spanned_bytes(spec);
      arguments_[i].is_in_step = result_.numel().word() == 0 || has_matching_strides(out, spec);
    }
  }
}

void CallPlan::store_numbers(const PointwiseForm& form, Arguments args) {
  for (size_t i = 0; i != form.inputs(); ++i) {
    if (args[i].is_number()) {
      const auto& number = args[i].as<Scalar>();
      arguments_[i].constant = {number, form.input_dtype(args, i, working_dtype_), working_dtype_};
      arguments_[i].number = number;
    }
  }
}

namespace {

/// Other thread-local objects may still call operators once the thread has begun to exit.
constinit thread_local bool has_dropped_plans = false;

}  // namespace

CallPlanCache::CallPlanCache() { current_ = this; }

CallPlanCache::~CallPlanCache() {
  current_ = nullptr;
  has_dropped_plans = true;
  std::destroy_n(plans(), std::min(assigned_, capacity));
}

CallPlanCache* CallPlanCache::acquire() {
  if (current_ == nullptr && !has_dropped_plans) {
    thread_local std::unique_ptr<CallPlanCache> owner;
    owner.reset(new (std::nothrow) CallPlanCache);
  }
  return current_;
}

CallPlan& CallPlanCache::recycle() {
  CallPlan* const plan = plans() + (assigned_ % capacity);
  return assigned_++ < capacity ? *new (plan) CallPlan : *plan;
}

}  // namespace strata::cpu

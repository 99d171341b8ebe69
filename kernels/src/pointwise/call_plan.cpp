#include "pointwise/call_plan.h"

#include <algorithm>
#include <memory>
#include <new>

namespace strata::cpu {

static_assert(max_inputs == PointwiseForm::max_inputs);

void CallPlan::assign(const PointwiseKernel& kernel, Arguments args) {
  kernel_ = nullptr;
  const PointwiseForm& form = kernel.form;
  PointwiseSpec call = form.resolve(args);
  working_dtype_ = call.working_dtype;
  result_ = std::move(call.result);
  write_key(args);
  choose_output(kernel, args);
  store_numbers(form, args);

  const TensorSpec& out =
      output_ == Output::destination ? args[target_].as<Tensor>().spec() : result_;
  std::array<LoopProgram::Operand, max_arguments> operands;
  // Only a predicate puts other results than bools into a bool tensor, and 0 and 1 need no
  // rounding.
  operands[0] = {&out, out.dtype == DType::boolean ? out.dtype : working_dtype_};
  LoopProgram::Step step{.loop = kernel.loop, .option = option_};
  for (size_t i = 0; i != form.inputs(); ++i) {
    if (args[i].is_tensor()) {
      operands[i + 1] = {&args[i].as<Tensor>().spec(), form.input_dtype(args, i, working_dtype_)};
    }
    step.inputs.push_back(i + 1);
  }
  program_.emplace(working_dtype_, std::span(operands).first(form.inputs() + 1),
                   std::span(&step, 1));
  kernel_ = &kernel;
}

void CallPlan::update_numbers(Arguments args) {
  if (kernel_->form.working_dtype(args) == working_dtype_) {
    store_numbers(kernel_->form, args);
  } else {
    assign(*kernel_, args);
  }
}

void CallPlan::write_key(Arguments args) {
  key_.clear();
  option_.clear();
  for (const Value& argument : args) {
    if (argument.is_tensor()) {
      const auto& tensor = argument.as<Tensor>();
      // Throws for a tensor without data, whose sizes may be symbolic.
      (void)tensor.borrowed_raw_data();
      const TensorSpec& spec = tensor.spec();
      key_.push_back(header(spec));
      for (size_t d = 0; d != spec.shape.size(); ++d) {
        key_.push_back(spec.shape[d].word());
        key_.push_back(spec.strides[d].word());
      }
    } else if (argument.is_number()) {
      key_.push_back(header(argument.as<Scalar>()));
    } else if (argument.is_none()) {
      key_.push_back(none_header);
    } else {
      key_.push_back(string_header);
      option_ = argument.as<std::string>();
    }
  }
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
  const bool may_throw = kernel.throws == Throws::on_any_dtype ||
                         (kernel.throws == Throws::on_integers && !is_floating(working_dtype_));
  output_ = may_throw ? Output::copied : Output::destination;
  const TensorSpec& out = args[target_].as<Tensor>().spec();
  for (size_t i = 0; i != args.size(); ++i) {
    if (args[i].is_tensor()) {
      const TensorSpec& spec = args[i].as<Tensor>().spec();
      spans_[i] = spanned_bytes(spec);
      is_in_step_[i] = result_.numel().word() == 0 || has_matching_strides(out, spec);
    }
  }
}

void CallPlan::store_numbers(const PointwiseForm& form, Arguments args) {
  for (size_t i = 0; i != form.inputs(); ++i) {
    if (args[i].is_number()) {
      const auto& number = args[i].as<Scalar>();
      numbers_[i] = {number, form.input_dtype(args, i, working_dtype_), working_dtype_};
      number_words_[i] = number.word();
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
  std::destroy_n(std::launder(reinterpret_cast<CallPlan*>(plans_.data())), used_);
}

CallPlan* CallPlanCache::make_room(uint64_t hash) {
  if (current_ == nullptr && !has_dropped_plans) {
    thread_local std::unique_ptr<CallPlanCache> owner;
    owner.reset(new (std::nothrow) CallPlanCache);
  }
  if (current_ == nullptr) {
    return nullptr;
  }
  Set& set = current_->set_of(hash);
  std::ranges::rotate(set, set.end() - 1);
  if (set[0] == nullptr) {
    set[0] = new (&current_->plans_[current_->used_++ * sizeof(CallPlan)]) CallPlan;
  }
  return set[0];
}

}  // namespace strata::cpu

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>
#include <strata/core/shape_env.h>
#include <strata/modes/fake.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "call.h"

namespace strata::bridge {
namespace {

c10::Storage meta_storage(int64_t bytes) {
  return {c10::Storage::use_byte_size_t(), bytes, c10::GetAllocator(c10::kMeta), true};
}

/// A kernel that was registered for no key in particular may be made of other operators, or may
/// read its tensors, and a meta tensor would hand it a null pointer. While this lasts, asking for
/// one throws, except inside libtorch's own operators, which ask without reading.
class DataGuard {
 public:
  explicit DataGuard(const torch::jit::Stack& args)
      : outer_(std::exchange(current_, this)),
        callback_(at::addThreadLocalCallback(at::RecordFunctionCallback(enter, leave)
                                                 .needsOutputs(true)
                                                 .scopes({at::RecordScope::FUNCTION}))) {
    watch(args);
    forbid(true);
  }

  ~DataGuard() {
    at::removeCallback(callback_);
    forbid(false);
    current_ = outer_;
  }

  DataGuard(const DataGuard&) = delete;
  DataGuard& operator=(const DataGuard&) = delete;

 private:
  static std::unique_ptr<at::ObserverContext> enter(const at::RecordFunction& call) {
    if (current_->aten_depth_ > 0 || std::string_view(call.name()).starts_with("aten::")) {
      ++current_->aten_depth_;
      current_->forbid(false);
    }
    return nullptr;
  }

  static void leave(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
    const int depth = current_->aten_depth_;
    current_->aten_depth_ = std::max(depth - 1, 0);
    if (depth == 1) {
      current_->watch(call.outputs());
      current_->forbid(true);
    }
  }

  void watch(c10::ArrayRef<c10::IValue> values) {
    for (const c10::IValue& value : values) {
      if (value.isList()) {
        watch(value.toListRef());
      } else if (value.isTensor() && value.toTensor().is_meta() && value.toTensor().has_storage()) {
        storages_.push_back(value.toTensor().storage());
      }
    }
  }

  void forbid(bool is_forbidden) const {
    for (const c10::Storage& storage : storages_) {
      if (is_forbidden) {
        storage.unsafeGetStorageImpl()->release_data_and_set_meta_custom_data_ptr_error_msg_(
            "it reads a tensor's elements, so it needs a Meta kernel to describe its results");
      } else {
        storage.unsafeGetStorageImpl()->clear_data_ptr_access_error_msg_();
      }
    }
  }

  static inline thread_local DataGuard* current_ = nullptr;

  DataGuard* outer_;
  at::CallbackHandle callback_;
  std::vector<c10::Storage> storages_;
  int aten_depth_ = 0;
};

/// Guards each size, and then each stride that those leave open and that leads to another element.
TensorSpec with_plain_layout(TensorSpec spec) {
  for (SymInt& size : spec.shape) {
    size = size.guard();
  }
  for (int64_t d = 0; d < spec.dim(); ++d) {
    const SymInt stride = spec.strides[d];
    const bool matters = is_known(spec.shape[d] > 1) && is_known(spec.numel() > 0);
    spec.strides[d] = matters ? stride.guard() : example_of(stride).value_or(1).to<int64_t>();
  }
  return spec;
}

/// Results come back as tensors without data, which stand for their specs.
class MetaCrossing final : public Crossing {
 public:
  /// The kernel sees `stand_in` for each symbolic offset, and its views are moved back by as much.
  /// Without one, the offsets are guarded.
  explicit MetaCrossing(std::optional<int64_t> stand_in) : stand_in_(stand_in) {}

  /// A fake argument is resized as a real one would be.
  void update_arguments() const {
    for (const Argument& argument : arguments_) {
      const Tensor& ours = argument.ours;
      const TensorSpec spec = located(argument.theirs);
      if (is_fake(ours) && guard(spec.shape) != ours.sizes()) {
        ours.storage().grow(spec.extent() * element_size(spec.dtype));
        ours.rebind(spec, ours.storage());
      }
    }
  }

 private:
  struct Argument {
    Tensor ours;
    at::Tensor theirs;
    /// How many elements further into its storage `ours` lies.
    SymInt shift;
  };

  [[nodiscard]] c10::Device device() const override { return c10::kMeta; }

  at::Tensor send(const Tensor& tensor) override {
    TensorSpec spec = with_plain_layout(tensor.spec());
    spec.offset = stand_in_ && spec.offset.is_symbolic() ? *stand_in_ : spec.offset.guard();
    const int64_t bytes = spec.extent().guard() * element_size(spec.dtype);
    arguments_.push_back({tensor, tensor_over(meta_storage(bytes), spec),
                          stand_in_ ? tensor.sym_storage_offset() - spec.offset : 0});
    return arguments_.back().theirs;
  }

  Tensor receive(const at::Tensor& tensor) override {
    // The real call gives a clone of what libtorch has put off.
    const bool is_lazy = tensor.is_conj() || tensor.is_neg();
    return {is_lazy ? spec_of(tensor.clone()) : located(tensor), Storage::placeholder(INT64_MAX)};
  }

  [[nodiscard]] TensorSpec located(const at::Tensor& tensor) const {
    TensorSpec spec = spec_of(tensor);
    for (const Argument& argument : arguments_) {
      if (tensor.is_alias_of(argument.theirs)) {
        spec.offset += argument.shift;
        break;
      }
    }
    return spec;
  }

  std::optional<int64_t> stand_in_;
  std::vector<Argument> arguments_;
};

ResultSpec describe_result(const Value& result) {
  if (result.kind() != Value::Kind::tensor_list) {
    return result.is_tensor() ? ResultSpec(result.as<Tensor>().spec()) : ResultSpec(result);
  }
  std::vector<TensorSpec> specs(result.tensors().size());
  std::ranges::transform(result.tensors(), specs.begin(), &Tensor::spec);
  return specs;
}

Values run_on_meta(MetaCrossing& crossing, const Op& op, Arguments args,
                   const StackFunction& function) {
  torch::jit::Stack stack = crossing.to_stack(op.schema().arguments, args);
  {
    const DataGuard guard(stack);
    function(stack);
  }
  return crossing.from_stack(op.schema().results, stack);
}

/// Whether the results are the same wherever the arguments start, but for views moving with them. A
/// kernel that returns an offset, or takes a view at a fixed one, shows by trying two.
bool ignores_offsets(const Op& op, Arguments args, const StackFunction& function) {
  const auto results_at = [&](int64_t offset) {
    MetaCrossing crossing(offset);
    return run_on_meta(crossing, op, args, function);
  };
  const auto are_alike = [](const Value& a, const Value& b) {
    return to_string(a) == to_string(b) &&
           std::ranges::equal(a.tensors(), b.tensors(), [](const Tensor& x, const Tensor& y) {
             return !x.defined() || (y.defined() && identical(x.spec(), y.spec()));
           });
  };
  try {
    return std::ranges::equal(results_at(0), results_at(1), are_alike);
  } catch (const std::exception&) {  // The call at the true offsets gives any real error.
    return false;
  }
}

}  // namespace

ResultSpecs call_on_meta(const Op& op, Arguments args, const StackFunction& function) {
  const auto refusal = [](const char* reason) {
    return ValueError("on meta tensors, its kernel says: {}", reason);
  };
  try {
    bool has_free_offset = false;
    for_each_tensor(args, [&](const Tensor& tensor) {
      has_free_offset = has_free_offset || tensor.sym_storage_offset().is_symbolic();
    });
    const bool stays_free = has_free_offset && ignores_offsets(op, args, function);
    MetaCrossing crossing(stays_free ? std::optional<int64_t>(0) : std::nullopt);
    const Values results = run_on_meta(crossing, op, args, function);
    crossing.update_arguments();
    ResultSpecs specs;
    for (const Value& result : results) {
      specs.push_back(describe_result(result));
    }
    return specs;
  } catch (const Error&) {
    throw;
  } catch (const c10::Error& error) {
    throw refusal(error.what_without_backtrace());
  } catch (const std::exception& error) {
    throw refusal(error.what());
  }
}

}  // namespace strata::bridge

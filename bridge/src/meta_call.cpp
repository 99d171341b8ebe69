#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>
#include <strata/modes/fake.h>

#include <algorithm>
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
    if (current_->aten_depth_ > 0 && --current_->aten_depth_ == 0) {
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

/// Results come back as tensors without data, which stand for their specs.
class MetaCrossing final : public Crossing {
 public:
  /// A fake argument is resized as a real one would be.
  void update_arguments() const {
    for (const auto& [ours, theirs] : arguments_) {
      const TensorSpec spec = spec_of(theirs);
      if (is_fake(ours) && guard(spec.shape) != ours.sizes()) {
        ours.storage().grow(spec.extent() * element_size(spec.dtype));
        ours.rebind(spec, ours.storage());
      }
    }
  }

 private:
  [[nodiscard]] c10::Device device() const override { return c10::kMeta; }

  at::Tensor send(const Tensor& tensor) override {
    const int64_t bytes = tensor.spec().extent().guard() * element_size(tensor.dtype());
    return arguments_.emplace_back(tensor, tensor_over(meta_storage(bytes), tensor.spec())).second;
  }

  Tensor receive(const at::Tensor& tensor) override {
    return {spec_of(tensor), Storage::placeholder(INT64_MAX)};
  }

  std::vector<std::pair<Tensor, at::Tensor>> arguments_;
};

ResultSpec describe_result(const Value& result) {
  if (result.kind() != Value::Kind::tensor_list) {
    return result.is_tensor() ? ResultSpec(result.as<Tensor>().spec()) : ResultSpec(result);
  }
  std::vector<TensorSpec> specs(result.tensors().size());
  std::ranges::transform(result.tensors(), specs.begin(), &Tensor::spec);
  return specs;
}

}  // namespace

ResultSpecs call_on_meta(const Op& op, Arguments args, const StackFunction& function) {
  const auto refusal = [](const char* reason) {
    return ValueError("on meta tensors, its kernel says: {}", reason);
  };
  try {
    MetaCrossing crossing;
    torch::jit::Stack stack = crossing.to_stack(op.schema().arguments, args);
    {
      const DataGuard guard(stack);
      function(stack);
    }
    crossing.update_arguments();
    ResultSpecs specs;
    for (const Value& result : crossing.from_stack(op.schema().results, stack)) {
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

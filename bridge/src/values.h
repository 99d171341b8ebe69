#pragma once

#include <ATen/core/stack.h>
#include <strata/dispatch/schema.h>

#include <vector>

// Arguments and results in libtorch's terms.
namespace strata::bridge {

/// How the tensors of one call cross.
class Crossing {
 public:
  Crossing() = default;
  Crossing(const Crossing&) = delete;
  Crossing& operator=(const Crossing&) = delete;
  virtual ~Crossing() = default;

  [[nodiscard]] torch::jit::Stack to_stack(const std::vector<Parameter>& declared, Arguments args);
  [[nodiscard]] Values from_stack(const std::vector<Parameter>& declared,
                                  const torch::jit::Stack& stack);

 private:
  // Neither is given an undefined tensor.
  [[nodiscard]] virtual at::Tensor send(const Tensor& tensor) = 0;
  [[nodiscard]] virtual Tensor receive(const at::Tensor& tensor) = 0;
  [[nodiscard]] virtual c10::Device device() const = 0;

  [[nodiscard]] c10::IValue to_ivalue(const Type& type, const Value& value);
  [[nodiscard]] c10::IValue to_list(const Type& type, const Value& value);
  [[nodiscard]] Value from_ivalue(const Type& type, const c10::IValue& value);
  [[nodiscard]] Value from_list(const Type& type, c10::ArrayRef<c10::IValue> list);
};

/// A tensor of libtorch over `storage`. It guards symbolic sizes.
[[nodiscard]] at::Tensor tensor_over(c10::Storage storage, const TensorSpec& spec);

/// Throws TypeError for a dtype or a layout that Strata lacks.
[[nodiscard]] TensorSpec spec_of(const at::Tensor& tensor);

/// Draws a seed for a generator of libtorch.
[[nodiscard]] uint64_t draw_seed(const Generator& generator);

}  // namespace strata::bridge

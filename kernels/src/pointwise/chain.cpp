// A plan's chain of pointwise calls, as a loop program of several steps.
#include <strata/kernels/detail/pointwise_chain.h>
#include <strata/kernels/detail/register.h>

#include <optional>
#include <string>

#include "pointwise/kernel.h"
#include "pointwise/loop_program.h"

namespace strata::detail {

/// Its operands are the output, the inputs and the numbers.
struct PointwiseChain::Program {
  std::vector<cpu::LoopConstant> numbers;
  /// Each step's string argument.
  std::vector<std::string> options;
  std::optional<cpu::LoopProgram> loop;
};

bool PointwiseChain::can_link(const Op& op) {
  return cpu::find_loop(op) != nullptr && builtin_kernel(op) != nullptr;
}

PointwiseChain::PointwiseChain(std::span<const Link> links, std::span<const TensorSpec> inputs,
                               const TensorSpec& result) {
  const DType dtype = result.dtype;
  std::vector<cpu::LoopProgram::Operand> operands = {{&result, dtype}};
  for (const TensorSpec& input : inputs) {
    operands.push_back({&input, dtype});
  }
  auto program = std::make_shared<Program>();
  program->options.resize(links.size());
  std::vector<cpu::LoopProgram::Step> steps(links.size());
  for (size_t i = 0; i != links.size(); ++i) {
    for (size_t k = 0; k != links[i].sources.size(); ++k) {
      const Source& source = links[i].sources[k];
      if (const auto* const input = std::get_if<Input>(&source)) {
        steps[i].inputs[k] = static_cast<int32_t>(1 + input->index);
      } else if (const auto* const earlier = std::get_if<Earlier>(&source)) {
        steps[i].inputs[k] = cpu::LoopProgram::result_of(earlier->index);
      } else if (const auto& value = std::get<Value>(source); value.is_number()) {
        steps[i].inputs[k] = static_cast<int32_t>(operands.size());
        operands.emplace_back();
        program->numbers.emplace_back(value.as<Scalar>(), dtype, dtype);
      } else if (!value.is_none()) {
        program->options[i] = value.as<std::string>();
      }
    }
    steps[i].loop = cpu::find_loop(links[i].op);
    steps[i].option = program->options[i];
  }
  program->loop.emplace(dtype, operands, steps);
  program_ = std::move(program);
}

void PointwiseChain::run(std::span<const Tensor> inputs, const Tensor& out) const {
  cpu::Addresses operands = {out.borrowed_raw_data()};
  for (const Tensor& input : inputs) {
    operands.push_back(input.borrowed_raw_data());
  }
  for (const cpu::LoopConstant& number : program_->numbers) {
    operands.push_back(number.address());
  }
  operands.push_back(nullptr);
  program_->loop->run(operands.data());
}

}  // namespace strata::detail

// A plan's chain of pointwise calls, as a loop program of several steps.
#include <strata/kernels/detail/pointwise_chain.h>
#include <strata/kernels/detail/register.h>

#include <optional>

#include "pointwise/kernel.h"
#include "pointwise/loop_program.h"

namespace strata::detail {

/// Its operands are the output, the inputs, one that stands for absent arguments, and the numbers.
struct PointwiseChain::Program {
  std::vector<cpu::LoopConstant> numbers;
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
  const size_t absent = operands.size();
  operands.emplace_back();
  for (const Link& link : links) {
    for (const Source& source : link.sources) {
      if (const auto* const value = std::get_if<Value>(&source);
          value != nullptr && value->is_number()) {
        operands.emplace_back();
      }
    }
  }

  auto program = std::make_shared<Program>();
  std::vector<cpu::LoopProgram::Step> steps;
  for (const Link& link : links) {
    cpu::LoopProgram::Step& step = steps.emplace_back();
    step.loop = cpu::find_loop(link.op);
    for (const Source& source : link.sources) {
      if (const auto* const input = std::get_if<Input>(&source)) {
        step.inputs.push_back(1 + input->index);
      } else if (const auto* const earlier = std::get_if<Earlier>(&source)) {
        step.inputs.push_back(operands.size() + earlier->index);
      } else if (const auto& value = std::get<Value>(source); value.is_number()) {
        program->numbers.emplace_back(value.as<Scalar>(), dtype, dtype);
        step.inputs.push_back(absent + program->numbers.size());
      } else {
        step.inputs.push_back(absent);
        step.option = value.is_none() ? step.option : value.as<std::string>();
      }
    }
  }
  program->loop.emplace(dtype, operands, steps);
  program_ = std::move(program);
}

void PointwiseChain::run(std::span<const Tensor> inputs, const Tensor& out) const {
  cpu::Addresses operands = {out.borrowed_raw_data()};
  for (const Tensor& input : inputs) {
    operands.push_back(input.borrowed_raw_data());
  }
  operands.push_back(nullptr);
  for (const cpu::LoopConstant& number : program_->numbers) {
    operands.push_back(number.address());
  }
  program_->loop->run(operands.data());
}

}  // namespace strata::detail

#include "tensors.h"

#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/host_copy.h>
#include <strata/dispatch/key_scope.h>
#include <strata/nn/any_module.h>
#include <strata/ops/detail/copies_with_layout.h>

#include <algorithm>
#include <unordered_map>

namespace strata::detail {

void copy_tensors(ExportedProgram& program) {
  const CleanStateScope clean;
  const NoGradScope no_grad;
  auto all = std::tie(program.state, program.constants);
  std::vector<Tensor> originals;
  std::unordered_map<const void*, size_t> positions;
  for_each_leaf(all, [&](const Tensor& tensor) {
    if (positions.try_emplace(tensor.impl_or_null(), originals.size()).second) {
      originals.push_back(tensor);
    }
  });
  const std::vector<Tensor> copies = copies_with_layout(originals, std::nullopt);
  for (size_t i = 0; i < copies.size(); ++i) {
    copies[i].requires_grad_(originals[i].requires_grad() && originals[i].is_leaf());
  }
  for_each_leaf(all, [&](Tensor& tensor) { tensor = copies[positions.at(tensor.impl_or_null())]; });
}

bool is_store(const Node& node) {
  static const Op copy = get_op("aten::copy_");
  return node.op() == copy && !node.operands()[0].ports().empty();
}

std::vector<size_t> overwritten_inputs(const ExportedProgram& program) {
  std::vector<size_t> positions;
  for (const OutputSpec& output : program.signature.outputs) {
    if (output.is_mutation()) {
      positions.push_back(program.signature.target_of(output));
    }
  }
  const std::vector<Node*>& inputs = program.graph.inputs();
  for (size_t i = 0; i < std::min(inputs.size(), program.signature.inputs.size()); ++i) {
    if (program.signature.inputs[i].kind == InputSpec::Kind::buffer &&
        std::ranges::any_of(inputs[i]->users(), [&](const Node* user) {
          return is_store(*user) && user->operands()[0].ports()[0].node == inputs[i];
        })) {
      positions.push_back(i);
    }
  }
  return positions;
}

std::string constant_key(const Tensor& constant) {
  constexpr int64_t most_elements = 1024;
  if (!constant.has_data() || constant.numel() > most_elements || !constant.is_contiguous() ||
      constant.requires_grad()) {
    return fmt::format("{}", static_cast<const void*>(constant.impl_or_null()));
  }
  const Tensor on_host = readable_on_host(constant);
  const std::string_view bytes(reinterpret_cast<const char*>(on_host.borrowed_raw_data()),
                               constant.numel() * element_size(constant.dtype()));
  return fmt::format("{}{}{}{}", constant.spec(), constant.device(), constant.spec().is_number,
                     bytes);
}

}  // namespace strata::detail

namespace strata {

void ExportedProgram::to(Device device) {
  verify();
  nn::AnyModule holder;
  int count = 0;
  auto all = std::tie(state, constants);
  for_each_leaf(all, [&](const Tensor& tensor) {
    if (!tensor.spec().is_number) {
      holder.add_buffer(std::to_string(count++), tensor);
    }
  });
  holder.to(device);
  count = 0;
  for_each_leaf(all, [&](Tensor& tensor) {
    if (!tensor.spec().is_number) {
      tensor = holder.buffer(std::to_string(count++));
    }
  });
  graph.move_to(device);
}

}  // namespace strata

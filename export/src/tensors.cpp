#include "tensors.h"

#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/key_scope.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <map>
#include <unordered_map>

namespace strata::detail {
namespace {

/// Copies of distinct tensors of one dtype that lie in one storage.
std::vector<Tensor> copy_together(const std::vector<Tensor>& tensors) {
  const Tensor& first = tensors[0];
  if (tensors.size() == 1 && first.spec().is_dense() && first.storage_offset() == 0) {
    return {first.clone()};
  }
  SymInt extent = 0;
  for (const Tensor& tensor : tensors) {
    extent = sym_max(extent, tensor.spec().extent());
  }
  const Tensor memory = as_strided(first, {extent}, {1}, 0).clone();
  return tree_map([&](const Tensor& tensor) { return memory.make_view(tensor.spec()); }, tensors);
}

}  // namespace

void copy_tensors(ExportedProgram& program) {
  const CleanStateScope clean;
  const NoGradScope no_grad;
  auto all = std::tie(program.state, program.constants);
  std::map<std::pair<const void*, DType>, std::vector<Tensor>> groups;
  std::unordered_map<const void*, Tensor> copies;
  for_each_leaf(all, [&](const Tensor& tensor) {
    if (copies.try_emplace(tensor.impl_or_null()).second) {
      groups[{tensor.storage().impl(), tensor.dtype()}].push_back(tensor);
    }
  });
  for (const auto& [memory, originals] : groups) {
    const std::vector<Tensor> made = copy_together(originals);
    for (size_t i = 0; i < made.size(); ++i) {
      copies[originals[i].impl_or_null()] =
          made[i].requires_grad_(originals[i].requires_grad() && originals[i].is_leaf());
    }
  }
  for_each_leaf(all, [&](Tensor& tensor) { tensor = copies.at(tensor.impl_or_null()); });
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
  const std::string_view bytes(reinterpret_cast<const char*>(constant.borrowed_raw_data()),
                               constant.numel() * element_size(constant.dtype()));
  return fmt::format("{}{}{}", constant.spec(), constant.spec().is_number, bytes);
}

}  // namespace strata::detail

#include <strata/kernels/parallel.h>

#include <optional>
#include <utility>

#include "convolution/convolution.h"
#include "onednn/onednn.h"
#include "onednn/onednn_cache.h"
#include "onednn/onednn_convolution_key.h"

// oneDNN works on channels-last images as they are. It is slow on contiguous ones, so those are
// reordered into a layout of its choice, as weights always are.
namespace strata::cpu {
namespace {

using enum Convolution::Part;
using onednn::ConvolutionKey;
using onednn::DataType;
using onednn::Descriptor;
using Part = Convolution::Part;

/// oneDNN's numbers for the image, the weight and the features, in the pass that finds `result`.
std::array<int, 3> argument_numbers(Part result) {
  return {result == image ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC,
          result == weight ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS,
          result == features ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST};
}

/// A convolution primitive, with the reorders between its layouts and the caller's.
class Plan {
 public:
  explicit Plan(const ConvolutionKey& key) : bias_(key.bias()) {
    const dnnl::primitive_desc choice = key.choose();
    if (!onednn::is_fast(choice)) {
      return;
    }
    primitive_.emplace(choice);
    for (const Part part : {image, weight, features}) {
      const auto index = static_cast<size_t>(part);
      Operand& operand = operands_[index];
      operand.number = argument_numbers(key.result)[index];
      operand.given = key.given(part);
      operand.wanted = choice.query_md(dnnl::query::exec_arg_md, operand.number);
      if (operand.given != operand.wanted) {
        const bool is_result = part == key.result;
        operand.reorder.emplace(dnnl::reorder::primitive_desc(
            onednn::engine(), is_result ? operand.wanted : operand.given, onednn::engine(),
            is_result ? operand.given : operand.wanted, onednn::attributes()));
      }
    }
  }

  [[nodiscard]] bool is_fast() const { return primitive_.has_value(); }

  [[nodiscard]] size_t bytes() const {
    size_t total = primitive_ ? primitive_->bytes() : 0;
    for (const Operand& operand : operands_) {
      total += operand.reorder ? operand.reorder->bytes() : 0;
    }
    return total;
  }

  /// The task's tensors lie as the key said.
  void run(const Convolution& task) const {
    const auto result = static_cast<size_t>(task.result);
    std::array<Tensor, 3> buffers;
    std::array<dnnl::memory, 3> given;
    onednn::Primitive::Arguments arguments;
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Operand& operand = operands_[i];
      buffers[i] = operand.reorder ? Tensor::allocate({{operand.wanted.get_size()}, DType::uint8})
                                   : task.tensors[i];
      given[i] = onednn::wrap(operand.given, task.tensors[i].borrowed_raw_data());
      arguments[operand.number] = onednn::wrap(operand.wanted, buffers[i].borrowed_raw_data());
      if (operand.reorder && i != result) {
        operand.reorder->run({{DNNL_ARG_FROM, given[i]}, {DNNL_ARG_TO, arguments[operand.number]}});
      }
    }
    if (task.bias.defined()) {
      arguments[DNNL_ARG_BIAS] = onednn::wrap(bias_, task.bias.borrowed_raw_data());
    }
    primitive_->run(arguments);
    if (const Operand& operand = operands_[result]; operand.reorder) {
      operand.reorder->run(
          {{DNNL_ARG_FROM, arguments[operand.number]}, {DNNL_ARG_TO, given[result]}});
    }
  }

 private:
  struct Operand {
    int number = 0;
    Descriptor given;
    Descriptor wanted;
    std::optional<onednn::Primitive> reorder;
  };

  Descriptor bias_;
  std::array<Operand, 3> operands_;
  std::optional<onednn::Primitive> primitive_;
};

}  // namespace

bool onednn::is_slow_on_channels_last() {
  return !has_avx2_channels_last_kernels && dnnl::get_effective_cpu_isa() == dnnl::cpu_isa::avx2;
}

bool onednn::try_task(const Convolution& task) {
  const DType dtype = task[image].dtype();
  const bool is_native =
      dtype == DType::float32 || (dtype == DType::bfloat16 && onednn::has_bfloat16_instructions());
  if (!is_native || !onednn::can_run_primitives()) {
    return false;
  }
  const int64_t rank = task[image].dim() - 2;
  const Staging images{dtype, suggest_memory_format(task[image].spec(), task[features].spec())};
  const Staging weights{dtype, suggest_memory_format(task[weight].spec(), rank)};
  const auto staging = [&](Part part) { return part == weight ? weights : images; };
  const bool has_bias = task.result == features && task.bias.defined();
  const ConvolutionKey key{.result = task.result,
                           .type = dtype == DType::float32 ? DataType::f32 : DataType::bf16,
                           .batch = task[image].size(0),
                           .in = task[image].size(1),
                           .out = task[features].size(1),
                           .groups = task.groups,
                           .windows = task.windows,
                           .is_volume = rank == 3,
                           .is_channels_last = images.layout != MemoryFormat::contiguous,
                           .is_weight_channels_last = weights.layout != MemoryFormat::contiguous,
                           .has_bias = has_bias,
                           .threads = num_threads()};
  if (!key.is_safe()) {
    return false;
  }
  try {
    const auto plan = onednn::cached<Plan>(key);
    if (!plan->is_fast()) {
      return false;
    }
    staging(task.result).output(task[task.result], [&](const Tensor& result) {
      Convolution dense = task;
      for (const Part part : {image, weight, features}) {
        dense[part] = part == task.result ? result : staging(part).input(task[part]);
      }
      dense.bias = has_bias ? contiguous(task.bias) : Tensor();
      plan->run(dense);
    });
    return true;
  } catch (const dnnl::error& error) {
    throw Error("oneDNN failed to convolve {} with {}: {}", task[image].sym_sizes(),
                task[weight].sym_sizes(), error.what());
  }
}

}  // namespace strata::cpu

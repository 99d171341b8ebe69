#include <strata/kernels/parallel.h>

#include <optional>
#include <utility>

#include "cpu/convolution.h"
#include "cpu/onednn.h"
#include "cpu/onednn_primitive.h"

// oneDNN works on channels-last images as they are. It is slow on contiguous ones, so those are
// reordered into a layout of its choice, as weights always are.
namespace strata::cpu {
namespace {

using enum Convolution::Part;
using onednn::DataType;
using onednn::Descriptor;
using Part = Convolution::Part;
using Sizes = dnnl::memory::dims;

/// All that a primitive is generated for.
struct ConvolutionKey {
  auto operator<=>(const ConvolutionKey&) const = default;

  /// `leading`, and then `field` of each spatial axis. One axis counts as two, for which oneDNN has
  /// the most kernels.
  [[nodiscard]] Sizes along_axes(int64_t WindowAxis::* field, Sizes leading = {}) const {
    for (size_t axis = is_volume ? 0 : 1; axis < windows.size(); ++axis) {
      leading.push_back(windows[axis].*field);
    }
    return leading;
  }

  [[nodiscard]] Sizes sizes(Part part) const {
    if (part == weight) {
      return along_axes(&WindowAxis::kernel,
                        groups == 1 ? Sizes{out, in} : Sizes{groups, out / groups, in / groups});
    }
    return part == image ? along_axes(&WindowAxis::size, {batch, in})
                         : along_axes(&WindowAxis::count, {batch, out});
  }

  /// How the caller's tensor lies in memory.
  [[nodiscard]] Descriptor given(Part part) const {
    using enum dnnl::memory::format_tag;
    // By the number of dimensions, from four on.
    constexpr std::array row_major = {abcd, abcde, abcdef};
    constexpr std::array second_last = {acdb, acdeb, undef};
    constexpr std::array third_last = {undef, abdec, abdefc};
    const bool is_last = part == weight ? is_weight_channels_last : is_channels_last;
    const bool has_groups = part == weight && groups > 1;
    const Sizes all = sizes(part);
    return {all, type,
            (!is_last     ? row_major
             : has_groups ? third_last
                          : second_last)[all.size() - 4]};
  }

  /// What oneDNN is asked for.
  [[nodiscard]] Descriptor offered(Part part) const {
    return is_channels_last && part != weight
               ? given(part)
               : Descriptor(sizes(part), type, dnnl::memory::format_tag::any);
  }

  [[nodiscard]] Descriptor bias() const {
    return has_bias ? Descriptor({out}, type, dnnl::memory::format_tag::a) : Descriptor();
  }

  Part result;
  DataType type;
  int64_t batch;
  int64_t in;
  int64_t out;
  int64_t groups;
  Windows windows;
  bool is_volume;
  bool is_channels_last;
  bool is_weight_channels_last;
  bool has_bias;
  int threads;
};

dnnl::primitive_desc choose(const ConvolutionKey& key) {
  constexpr auto direct = dnnl::algorithm::convolution_direct;
  const Descriptor x = key.offered(image);
  const Descriptor w = key.offered(weight);
  const Descriptor y = key.offered(features);
  const Sizes strides = key.along_axes(&WindowAxis::stride);
  const Sizes padding = key.along_axes(&WindowAxis::padding);
  Sizes gaps = key.along_axes(&WindowAxis::dilation);
  for (auto& gap : gaps) {
    --gap;
  }
  auto forward = onednn::choose<dnnl::convolution_forward>(
      key.result == features ? dnnl::prop_kind::forward_inference
                             : dnnl::prop_kind::forward_training,
      direct, x, w, key.bias(), y, strides, gaps, padding, padding);
  if (key.result == features || !forward) {
    return forward;
  }
  if (key.result == image) {
    return onednn::choose_backward<dnnl::convolution_backward_data>(
        forward, direct, x, w, y, strides, gaps, padding, padding);
  }
  return onednn::choose_backward<dnnl::convolution_backward_weights>(
      forward, direct, x, w, y, strides, gaps, padding, padding);
}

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
    const dnnl::primitive_desc choice = choose(key);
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
      given[i] = onednn::wrap(operand.given, task.tensors[i].raw_data());
      arguments[operand.number] = onednn::wrap(operand.wanted, buffers[i].raw_data());
      if (operand.reorder && i != result) {
        operand.reorder->run({{DNNL_ARG_FROM, given[i]}, {DNNL_ARG_TO, arguments[operand.number]}});
      }
    }
    if (task.bias.defined()) {
      arguments[DNNL_ARG_BIAS] = onednn::wrap(bias_, task.bias.raw_data());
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

/// oneDNN counts in 32 bits, and expects as many windows as fit, each of which meets the image.
bool is_ordinary(const Convolution& task) {
  constexpr int64_t most_elements = int64_t{1} << 29;
  const int64_t batch = task[image].size(0);
  return std::max({task[image].numel() / batch, task[features].numel() / batch,
                   task[weight].numel(), batch}) < most_elements &&
         std::ranges::all_of(
             task.windows,
             [](const WindowAxis& axis) {
               const int64_t reach = ((axis.kernel - 1) * axis.dilation) + 1;
               if (axis.padding >= reach || axis.padding > axis.size) {
                 return false;
               }
               const int64_t padded = axis.size + (2 * axis.padding);
               return std::max(axis.stride, axis.dilation) <= padded &&
                      axis.count == ((padded - reach) / axis.stride) + 1;
             });
}

}  // namespace

bool try_onednn(const Convolution& task) {
  const DType dtype = task[image].dtype();
  const bool is_native =
      dtype == DType::float32 || (dtype == DType::bfloat16 && onednn::has_bfloat16_instructions());
  if (!is_native || !is_ordinary(task) || !onednn::can_run_primitives()) {
    return false;
  }
  const int64_t rank = task[image].dim() - 2;
  const Staging images{dtype, layout_of(task[image].spec(), task[features].spec())};
  const Staging weights{dtype, layout_of(task[weight].spec(), rank)};
  const auto staging = [&](Part part) { return part == weight ? weights : images; };
  const bool has_bias = task.result == features && task.bias.defined();
  try {
    const auto plan = onednn::cached<Plan>(
        ConvolutionKey{.result = task.result,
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
                       .threads = num_threads()});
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

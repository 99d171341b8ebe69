// Which calls become layers, and which of those become one.
#include <algorithm>
#include <map>

#include "ir/geometry.h"
#include "ir/uses.h"
#include "passes/passes.h"

namespace strata::planning {
namespace {

using detail::Packing;

/// A narrower panel would be mostly padding.
constexpr int64_t fewest_channels = 8;
/// From this many rows and multiplications on, packing the weights in each run is soon paid for.
constexpr int64_t rows_for_packing = 64;
constexpr int64_t work_for_packing = 1 << 21;
/// Winograd's weights are 16 / 9 as large, and with fewer patches the time goes into reading them.
constexpr int64_t fewest_patches = 32;
/// With fewer channels, its transforms cost more than it saves.
constexpr int64_t fewest_transformed = 32;
/// A matrix of this many fixed weights is read where it lies, so that it is held only once.
constexpr int64_t large_matrix = 1 << 16;
/// A whole number of panels on any CPU.
constexpr int64_t panel_multiple = 64;

View matrix_of(View view) {
  view.spec.shape.erase(view.spec.shape.begin());
  view.spec.strides.erase(view.spec.strides.begin());
  return view;
}

void product_to_layer(Step& step, bool is_fixed, bool has_steady_weights) {
  const Shape& shape = step.writes[0].spec.shape;
  const int64_t channels = hint(shape[2]);
  const int64_t terms = hint(step.reads[0].spec.shape[2]);
  // With few terms the time goes into storing, which a panel does in pieces that lie far apart.
  const bool is_bound_by_stores = terms < 32 && channels > 1024;
  const bool pays_for_copies = hint(shape[1]) >= rows_for_packing &&
                               hinted_count(shape) * terms >= work_for_packing &&
                               channels >= (hint(step.reads[0].spec.strides[2]) == 1 ? 16 : 256);
  if (step.writes[0].spec.dtype != DType::float32 || shape[0].word() != 1 ||
      channels < fewest_channels || is_bound_by_stores ||
      !(has_steady_weights || pays_for_copies)) {
    return;
  }
  View weights = matrix_of(step.reads[1]);
  weights.spec = transposed(weights.spec, 0, 1);
  weights.is_rigid = is_fixed && channels * terms >= large_matrix;
  if (weights.is_rigid && weights.spec.strides[1].word() != 1) {
    return;
  }
  step.work = Layer{.packing = weights.is_rigid ? Packing::rows : Packing::panels,
                    .weight_sizes = weights.spec.shape};
  step.reads = {matrix_of(step.reads[0]), weights, weights};
  step.writes = {matrix_of(step.writes[0])};
}

void narrow_product_to_layer(Step& step) {
  const View input = *step.tensor(0);
  View codes = *step.tensor(1);
  View scales = step.tensor(2) != nullptr ? *step.tensor(2) : codes;
  const DType scale_dtype = codes.spec.dtype == DType::int8 ? DType::float32 : DType::bfloat16;
  if (input.spec.dtype != DType::float32 || !step.literal(4).as<bool>() ||
      scales.spec.dtype != scale_dtype || is_empty(input.spec) || is_empty(codes.spec) ||
      !is_row_major(codes.spec) || !is_row_major(scales.spec)) {
    return;
  }
  codes.is_rigid = scales.is_rigid = true;
  step.work = Layer{.packing = step.literal(5).as<bool>() ? Packing::rows : Packing::rows_by_int16,
                    .weight_sizes = {codes.spec.shape[0], input.spec.shape[1]}};
  step.reads = {{input.buffer, input.spec}, codes, scales};
  step.writes[0].is_rigid = false;
  step.may_throw = false;
}

void convolution_to_layer(Step& step, const Program& program) {
  const View image = *step.tensor(0);
  const View weights = *step.tensor(1);
  const View* const bias = step.tensor(2);
  const Shape& sizes = weights.spec.shape;
  const auto groups = step.literal(8).as<int64_t>();
  const auto is_plain = [&](size_t argument) {
    return std::ranges::none_of(step.literal(argument).as<Shape>(), &SymInt::is_symbolic);
  };
  if (image.spec.dtype != DType::float32 || !program.is_fixed(weights) ||
      step.literal(6).as<bool>() || is_empty(image.spec) || is_empty(weights.spec) ||
      is_empty(step.writes[0].spec) || image.spec.dim() != weights.spec.dim() ||
      (bias != nullptr && !is_row_major(bias->spec)) || !is_plain(3) || !is_plain(4) ||
      !is_plain(5)) {
    return;
  }
  const auto per_dimension = [&](size_t argument) {
    Dims numbers = guard(step.literal(argument).as<Shape>());
    numbers.resize(sizes.size() - 2, numbers[0]);
    return numbers;
  };
  Layer layer{
      Packing::panels, per_dimension(3), per_dimension(4), per_dimension(5), groups, {}, sizes};
  const int64_t outputs = sizes[0].word() / groups;
  const Dims twice_one = {1, 1};
  if (groups >= 2 * fewest_channels && outputs == 1 && sizes[1].word() == 1 &&
      hinted_count(sizes) / groups <= 64) {
    layer.packing = Packing::depthwise;
  } else if (outputs < fewest_channels) {
    return;
  } else if (groups == 1 && layer.stride == twice_one && layer.dilation == twice_one &&
             sizes[2].word() == 3 && sizes[3].word() == 3 && sizes[1].word() % 16 == 0 &&
             std::min(sizes[1].word(), outputs) >= fewest_transformed &&
             hinted_count(step.writes[0].spec.shape) / outputs >= 4 * fewest_patches) {
    layer.packing = Packing::winograd;
  }
  std::vector<View> reads = {image, weights, weights};
  if (bias != nullptr) {
    TensorSpec spread(step.writes[0].spec.shape, Shape(sizes.size(), 0), DType::float32,
                      bias->spec.offset);
    spread.strides[1] = 1;
    reads.push_back({bias->buffer, std::move(spread)});
    layer.epilogue.bias = static_cast<int32_t>(reads.size());
  }
  step.work = std::move(layer);
  step.reads = std::move(reads);
}

void choose_in(Block& block, const Step* loop, const Program& program, const Uses& uses) {
  for (Step& step : block) {
    for (Block& inner : step.blocks) {
      choose_in(inner, step.is<Branch>() ? nullptr : &step, program, uses);
    }
    if (step.is<Product>()) {
      const BufferId weights = step.reads[1].buffer;
      const bool is_fixed = program.is_fixed(step.reads[1]);
      product_to_layer(step, is_fixed,
                       is_fixed || (loop != nullptr && uses.root(weights) == weights &&
                                    !uses.may_change(weights, loop->position, loop->end)));
    } else if (step.calls("aten::convolution")) {
      convolution_to_layer(step, program);
    } else if (step.calls("strata::narrow_mm")) {
      narrow_product_to_layer(step);
    }
  }
}

/// Whether it is a product with fixed weights and at most a fixed bias.
bool can_merge(const Step& step, const Program& program, const Uses& uses) {
  const auto* const layer = step.as<Layer>();
  return layer != nullptr && layer->stride.empty() && layer->packing == Packing::panels &&
         std::all_of(
             step.reads.begin() + 1, step.reads.end(),
             [&](const View& view) { return program.buffers[view.buffer].fixed.defined(); }) &&
         program.is_fixed(step.reads[1]) && layer->weight_sizes[0].word() % panel_multiple == 0 &&
         !layer->epilogue.rectifies && layer->epilogue.calls.empty() &&
         step.reads.size() == (layer->epilogue.bias == detail::Epilogue::absent ? 3 : 4) &&
         program.is_own(step.writes[0]) && uses.definition(step.writes[0].buffer) == &step &&
         uses.can_move(
             step.writes[0],
             {step.writes[0].spec.shape, {2 * layer->weight_sizes[0], 1}, DType::float32});
}

void merge(Block& block, std::span<const Block::iterator> layers, Program& program, Uses& uses) {
  Step& first = *layers[0];
  const SymInt rows = first.writes[0].spec.shape[0];
  SymInt channels = 0;
  for (const Block::iterator& step : layers) {
    channels += step->as<Layer>()->weight_sizes[0];
  }
  const View all = program.add_temporary({{rows, channels}, DType::float32});
  const View biases = program.add_temporary({{channels}, DType::float32});
  SymInt channel = 0;
  for (const Block::iterator& step : layers) {
    const SymInt count = step->as<Layer>()->weight_sizes[0];
    uses.move(step->writes[0],
              {all.buffer, {{rows, count}, all.spec.strides, DType::float32, channel}});
    if (first.reads.size() > 3) {
      const View& bias = step->reads[3];
      block.insert(layers[0], {"",
                               Copy(),
                               {{bias.buffer, {{count}, {1}, DType::float32, bias.spec.offset}}},
                               {{biases.buffer, {{count}, {1}, DType::float32, channel}}}});
    }
    channel += count;
    if (&*step != &first) {
      first.as<Layer>()->more_weights.push_back(step->reads[1]);
      first.name += " | " + step->name;
      uses.cancel(*step);
    }
  }
  first.as<Layer>()->weight_sizes[0] = channels;
  first.writes[0] = all;
  if (first.reads.size() > 3) {
    first.reads[3] = {biases.buffer, expanded(biases.spec, all.spec.shape)};
  }
}

}  // namespace

void choose_layers(Program& program) { choose_in(program.steps, nullptr, program, Uses(program)); }

void merge_layers(Program& program) {
  Uses uses(program);
  // By the input, its version and whether there is a bias.
  std::map<std::tuple<BufferId, size_t, size_t>, std::vector<Block::iterator>> siblings;
  for (auto step = program.steps.begin(); step != program.steps.end(); ++step) {
    if (can_merge(*step, program, uses)) {
      const View& image = step->reads[0];
      auto& others =
          siblings[{image.buffer, uses.version(image.buffer, step->position), step->reads.size()}];
      if (others.empty() || (coincide(others[0]->reads[0].spec, image.spec) &&
                             !uses.is_cut(others[0]->position, step->position))) {
        others.push_back(step);
      }
    }
  }
  for (const auto& [input, layers] : siblings) {
    if (layers.size() > 1) {
      merge(program.steps, layers, program, uses);
    }
  }
}

}  // namespace strata::planning

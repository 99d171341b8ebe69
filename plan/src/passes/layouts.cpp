#include <strata/graph/detail/numbers.h>

#include <algorithm>
#include <unordered_set>

#include "ir/geometry.h"
#include "ir/uses.h"
#include "passes/passes.h"

namespace strata::planning {
namespace {

/// Changes the order of buffers, from each convolution on, for as long as their readers can follow.
class Relayout {
 public:
  explicit Relayout(Program& program) : program_(program), uses_(program) {}

  void visit(const Step& step) {
    const auto model =
        std::ranges::find_if(step.reads, [&](const View& view) { return is_model(view); });
    if (step.is<Layer>() && step.writes[0].spec.dim() > 2) {
      reorder(step.writes[0], channels_last(step.writes[0].spec.shape, DType::float32));
    } else if (model == step.reads.end()) {
      return;
    } else if (step.is<Map, Copy>()) {
      reorder(step.writes[0], model->spec);
    } else if (step.is<KernelCall>() && step.is_pure()) {
      follow_shape_rule(step);
    }
  }

 private:
  [[nodiscard]] bool is_model(const View& view) const {
    return moved_.contains(view.buffer) &&
           hinted_count(view.spec.shape) <= hint(view.spec.extent());
  }

  /// Gives the buffer of `view` the order of `model`, if the two have the same dimensions.
  void reorder(const View& view, const TensorSpec& model) {
    const BufferId id = view.buffer;
    Buffer& buffer = program_.buffers[id];
    if (!buffer.is_private() || moved_.contains(id) || !is_packed(buffer.spec)) {
      return;
    }
    const TensorSpec whole = program_.is_own(view) ? view.spec : buffer.spec;
    if (whole.dim() != model.dim()) {
      return;
    }
    const TensorSpec wanted = ordered_like(whole.shape, whole.dtype, model);
    if (uses_.move({id, whole}, {id, wanted})) {
      buffer.spec = wanted;
      moved_.insert(id);
    }
  }

  void follow_shape_rule(const Step& step) {
    const KernelCall& call = *step.as<KernelCall>();
    Values args =
        assemble(call.args, [&](int32_t read) { return hinted_stand_in(step.reads[read].spec); });
    for (Value& argument : args) {
      argument = detail::map_numbers(
          argument, [](const Scalar& number) { return example_of(number).value(); });
    }
    ShapeContext context(call.op);
    const ResultSpecs specs = call.op.result_specs(context, args);
    for (size_t r = 0; r < specs.size(); ++r) {
      if (call.results[r] != CallArgument::undefined) {
        reorder(step.writes[call.results[r]], std::get<TensorSpec>(specs[r]));
      }
    }
  }

  Program& program_;
  Uses uses_;
  std::unordered_set<BufferId> moved_;
};

/// A copy of a layer's image, with zeros for its padding unless the layer minds that itself.
View stage_image(Block& block, Block::iterator step, Program& program) {
  Layer& layer = *step->as<Layer>();
  const View& image = step->reads[0];
  const Dims padding = layer.packing != detail::Packing::panels
                           ? Dims()
                           : std::exchange(layer.padding, Dims(layer.padding.size(), 0));
  Shape shape = image.spec.shape;
  for (size_t d = 0; d < padding.size(); ++d) {
    shape[d + 2] += 2 * padding[d];
  }
  if (same(shape, image.spec.shape) &&
      (shape[1].word() == 1 || image.spec.strides[1].word() == 1)) {
    return image;
  }
  const View staged = program.add_temporary(channels_last(shape, DType::float32));
  Shape before(shape.size(), 0);
  std::ranges::copy(padding, before.begin() + 2);
  const Framing framing(staged.spec, image.spec.shape, before);
  for (const TensorSpec& margin : framing.margins) {
    block.insert(step, {"pad", Fill{0}, {}, {{staged.buffer, margin}}});
  }
  block.insert(step, {"", Copy{.is_required = true}, {image}, {{staged.buffer, framing.inside}}});
  return staged;
}

}  // namespace

void choose_layouts(Program& program) {
  Relayout relayout(program);
  for_each_step(program.steps,
                [&](Block& /*block*/, Block::iterator step) { relayout.visit(*step); });
  for_each_step(program.steps, [&](Block& block, Block::iterator step) {
    if (!step->is<Layer>()) {
      return;
    }
    step->reads[0] = stage_image(block, step, program);
    if (const View result = step->writes[0]; !row_stride(result.spec)) {
      step->writes[0] = program.add_temporary(channels_last(result.spec.shape, DType::float32));
      block.insert(std::next(step), {"", Copy{.is_required = true}, {step->writes[0]}, {result}});
    }
  });
}

}  // namespace strata::planning

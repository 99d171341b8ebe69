// The routines that compute.
#include <strata/dispatch/detail/result_places.h>
#include <strata/kernels/copy.h>

#include <algorithm>

#include "ir/geometry.h"
#include "run/routine.h"

namespace strata::planning {
namespace {

class TaskRoutine final : public Routine {
 public:
  TaskRoutine(detail::TaskPtr task, std::vector<Place> places)
      : task_(std::move(task)),
        places_(std::move(places)),
        addresses_(places_.size()),
        steps_(places_.size()) {}

  void run(Frame& frame) override {
    std::byte** address = addresses_.data();
    for (const Place& place : places_) {
      *address++ = place.in(frame);
    }
    task_->run(addresses_.data(), frame.scratch);
  }

  bool repeat(Frame& frame, std::span<const RowCursor> cursors, int64_t count) override {
    for (size_t i = 0; i < places_.size(); ++i) {
      const auto cursor = std::ranges::find(cursors, places_[i].buffer, &RowCursor::row);
      addresses_[i] = places_[i].in(frame);
      steps_[i] = cursor != cursors.end() ? cursor->step : 0;
    }
    task_->repeat(addresses_, steps_.data(), count, frame.scratch);
    return true;
  }

 private:
  detail::TaskPtr task_;
  std::vector<Place> places_;
  std::vector<std::byte*> addresses_;
  std::vector<int64_t> steps_;
};

detail::TaskPtr fused_task(const Fused& fused, std::span<const View* const> operands,
                           const Binder& binder) {
  std::vector<Dims> strides;
  strides.reserve(operands.size());
  for (const View* const view : operands) {
    strides.push_back(binder.values(view->spec.strides));
  }
  std::vector<Scalar> numbers = fused.numbers;
  for (Scalar& number : numbers) {
    number = binder.bindings.evaluate(number);
  }
  return detail::make_fused_loop(fused.body, binder.values(fused.sizes), strides, numbers);
}

detail::TaskPtr product_task(const Step& step, const Binder& binder) {
  const Dims sizes = binder.values(step.writes[0].spec.shape);
  const auto strides = [&](size_t read) {
    return read < step.reads.size() ? binder.values(step.reads[read].spec.strides) : Dims();
  };
  return detail::make_product({step.writes[0].spec.dtype, sizes[0], sizes[1], sizes[2],
                               binder.value(step.reads[0].spec.shape[2]), strides(0), strides(1),
                               strides(2)});
}

detail::TaskPtr layer_task(const Layer& layer, std::span<const View* const> operands,
                           const Binder& binder) {
  using detail::LayerShape;
  const TensorSpec& image = operands[LayerShape::image]->spec;
  LayerShape shape{layer.packing,
                   binder.values(image.shape),
                   binder.values(image.strides),
                   binder.values(operands[LayerShape::result]->spec.shape),
                   binder.values(layer.weight_sizes),
                   binder.values(operands[LayerShape::weights]->spec.strides),
                   layer.stride,
                   layer.padding,
                   layer.dilation,
                   layer.groups,
                   Dims(operands.size(), 0)};
  for (int32_t i = 0; i < std::ssize(operands); ++i) {
    if (i == LayerShape::result || i > LayerShape::weights) {
      shape.row_strides[i] = row_stride(binder.layout(operands[i]->spec)).value().word();
    }
  }
  if (reads_rows(layer.packing)) {
    shape.weight_dtype = operands[LayerShape::packed_weights]->spec.dtype;
    for (const int32_t i : {LayerShape::packed_weights, LayerShape::weights}) {
      shape.row_strides[i] = binder.value(operands[i]->spec.strides[0]);
    }
  }
  return detail::make_layer(shape, layer.epilogue);
}

/// Tensors for the reads and then the writes of a step, which each run points at their places.
class Windows {
 public:
  Windows(const Step& step, const Binder& binder) {
    for (const std::vector<View>* const views : {&step.reads, &step.writes}) {
      for (const View& view : *views) {
        TensorSpec spec = binder.layout(view.spec);
        const int64_t bytes = spec.extent().word() * element_size(spec.dtype);
        tensors.emplace_back(std::move(spec), Storage::wrap(this, bytes));
        places_.push_back(binder.place(view));
      }
    }
  }

  void aim(const Frame& frame) const {
    for (size_t i = 0; i < places_.size(); ++i) {
      tensors[i].storage().impl()->data = places_[i].in(frame);
    }
  }

  std::vector<Tensor> tensors;

 private:
  std::vector<Place> places_;
};

class KernelRoutine final : public Routine {
 public:
  KernelRoutine(const Step& step, const Binder& binder)
      : op_(step.as<KernelCall>()->op),
        windows_(step, binder),
        args_(assemble(step.as<KernelCall>()->args,
                       [&](int32_t read) { return windows_.tensors[read]; })) {
    evaluate_literals(args_, binder.bindings);
    for (const int64_t write : step.as<KernelCall>()->results) {
      results_.push_back(write != CallArgument::undefined
                             ? windows_.tensors[step.reads.size() + write]
                             : Tensor());
    }
    has_places_ =
        !results_.empty() && std::ranges::all_of(results_, &Tensor::defined) && are_as_ruled();
  }

  void run(Frame& frame) override {
    windows_.aim(frame);
    const detail::TableGuard guard;
    const detail::RestoreKeys restore;
    detail::hide_from(Key::cpu);
    try {
      const detail::ResultPlaces places(
          op_, has_places_ ? std::span(results_) : std::span<const Tensor>());
      const Values given = guard.load(op_.record()).kernel(Key::cpu)->call(op_, args_, nullptr);
      for (size_t r = 0; r < results_.size(); ++r) {
        if (results_[r].defined() && !given[r].as<Tensor>().is_same(results_[r])) {
          results_[r].copy_(given[r].as<Tensor>());
        }
      }
    } catch (Error& error) {
      error.attribute_to(op_.full_name());
      throw;
    }
  }

 private:
  /// Whether the results lie as the kernel expects. Passes may have moved them, or the arguments.
  [[nodiscard]] bool are_as_ruled() const {
    ShapeContext context(op_);
    return std::ranges::equal(op_.result_specs(context, args_), results_,
                              [](const ResultSpec& ruled, const Tensor& place) {
                                return lie_alike(std::get<TensorSpec>(ruled), place.spec());
                              });
  }

  Op op_;
  Windows windows_;
  Values args_;
  std::vector<Tensor> results_;
  bool has_places_ = false;
};

class AttentionRoutine final : public Routine {
 public:
  AttentionRoutine(const Step& step, const Binder& binder)
      : attention_(*step.as<Attention>()), windows_(step, binder) {}

  void run(Frame& frame) override {
    windows_.aim(frame);
    const detail::RestoreKeys restore;
    detail::hide_from(Key::cpu);
    const std::span<const Tensor> all = windows_.tensors;
    detail::attend(all[0], all[1], all[2], all.size() > 6 ? all[3] : Tensor(), attention_.scale,
                   attention_.blind, all.last(3));
  }

 private:
  Attention attention_;
  Windows windows_;
};

}  // namespace

RoutinePtr bind_task(const Step& step, Binder& binder) {
  std::vector<const View*> operands;
  std::vector<Place> places;
  for (const std::vector<View>* const views : step.is<Fused>()
                                                  ? std::array{&step.reads, &step.writes}
                                                  : std::array{&step.writes, &step.reads}) {
    for (const View& view : *views) {
      operands.push_back(&view);
      places.push_back(binder.place(view));
    }
  }
  detail::TaskPtr task;
  if (const auto* const pack = step.as<Pack>()) {
    task = detail::make_packer(pack->packing, binder.values(step.reads[0].spec.shape),
                               binder.values(step.reads[0].spec.strides), 1);
  } else {
    task = step.is<Fused>()   ? fused_task(*step.as<Fused>(), operands, binder)
           : step.is<Layer>() ? layer_task(*step.as<Layer>(), operands, binder)
                              : product_task(step, binder);
  }
  binder.scratch_bytes = std::max(binder.scratch_bytes, task->scratch_bytes());
  return std::make_unique<TaskRoutine>(std::move(task), std::move(places));
}

RoutinePtr bind_kernel_call(const Step& step, const Binder& binder) {
  return std::make_unique<KernelRoutine>(step, binder);
}

RoutinePtr bind_attention(const Step& step, const Binder& binder) {
  return std::make_unique<AttentionRoutine>(step, binder);
}

}  // namespace strata::planning

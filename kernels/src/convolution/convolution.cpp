#include "convolution/convolution.h"

#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include <optional>

#include "convolution/columns.h"
#include "convolution/convolution_tiles.h"
#include "convolution/indirect_convolution.h"
#include "onednn/onednn.h"
#include "support/geometry.h"
#include "threads/team.h"

namespace strata::cpu {
namespace {

using enum Convolution::Part;

/// One matrix product for each sample and group, over a copy of the image that has a column for
/// each window.
void convolve_by_columns(const Convolution& task) {
  const int64_t rows = task[weight].size(0) / task.groups;
  const int64_t inner = task[weight].numel() / task[weight].size(0);
  const int64_t windows = task.windows[0].count * task.windows[1].count * task.windows[2].count;
  const auto features_of = [&](int64_t sample) {
    return reshape(task[features][sample], {task.groups, rows, windows});
  };
  const auto columns_of = [&](int64_t sample) {
    Tensor columns = Tensor::allocate({{task.groups, inner, windows}, task[image].dtype()});
    image_to_columns(task.windows, task[image][sample], columns);
    return columns;
  };
  const auto store = [](const Tensor& to, const Tensor& from) { copy_(to, view_as(from, to)); };

  const int64_t batch = task[image].size(0);
  if (task.result == weight) {
    const Tensor total = zero_(Tensor::allocate({{task.groups, rows, inner}, task[image].dtype()}));
    for (int64_t sample = 0; sample < batch; ++sample) {
      add_(total, bmm(features_of(sample), transpose(columns_of(sample), 1, 2)));
    }
    store(task[weight], total);
    return;
  }
  const Tensor filters = reshape(task[weight], {task.groups, rows, inner});
  for (int64_t sample = 0; sample < batch; ++sample) {
    if (task.result == features) {
      store(task[features][sample], bmm(filters, columns_of(sample)));
    } else {
      columns_to_image(task.windows, bmm(transpose(filters, 1, 2), features_of(sample)),
                       task[image][sample]);
    }
  }
  task.add_bias();
}

double bytes_of(const Tensor& x) {
  return static_cast<double>(x.numel() * element_size(x.dtype()));
}

/// The tiles whose columns are small, or at least no larger than the weight.
TileShape tiles_for_columns(const Convolution& task) {
  const double most_bytes = std::max(double{8 << 20}, bytes_of(task[weight]));
  const int64_t per_window =
      (task[weight].numel() / task[weight].size(0) * task.groups) + task[features].size(1);
  const auto window_bytes = static_cast<double>(per_window * element_size(task[weight].dtype()));
  TileShape shape(task);
  while (shape.windows_per_sample() * window_bytes > most_bytes && shape.halve({1, 1, 1})) {
  }
  return shape;
}

/// The tiles for which copies in another dtype or layout are small, next to the job.
TileShape tiles_for_copies(const Convolution& task) {
  const double most_bytes = std::max({double{32 << 20}, 4 * bytes_of(task[weight]),
                                      (bytes_of(task[image]) + bytes_of(task[features])) / 4});
  // oneDNN's layouts fill up the channels to a whole vector.
  const auto position_bytes = [&](Convolution::Part part) {
    constexpr int64_t vector_bytes = 64;
    const int64_t bytes = task[part].size(1) * element_size(accumulation_dtype(task[part].dtype()));
    return static_cast<double>(divide_up(bytes, vector_bytes) * vector_bytes);
  };
  TileShape shape(task);
  const auto is_too_large = [&](int64_t samples) {
    return static_cast<double>(samples) *
               ((shape.patch_per_sample(task.windows) * position_bytes(image)) +
                (shape.windows_per_sample() * position_bytes(features))) >
           most_bytes;
  };
  // Smaller tiles than these would mostly copy what their neighbours copy too.
  std::array<int64_t, 3> least{};
  std::ranges::transform(task.windows, least.begin(), [](const WindowAxis& axis) {
    return ((axis.reach() - 1) / axis.stride) + 1;
  });
  if (task[weight].numel() > task[weight].size(0) * task[weight].size(1)) {
    shape.counts[2] = std::min(shape.counts[2], std::max(most_windows_per_row, least[2]));
  }
  while (is_too_large(1) && shape.halve(least)) {
  }
  if (const TileShape whole(task); is_too_large(1) && shape.patch_per_sample(task.windows) >
                                                          whole.patch_per_sample(task.windows)) {
    shape = whole;  // A patch would be mostly padding.
  }
  while (shape.samples > 1 && is_too_large(shape.samples)) {
    shape.samples = divide_up(shape.samples, 2);
  }
  return shape;
}

/// Whether a fast kernel ran the task, whose tensors are float32.
bool try_with_bias(const Convolution& task) {
  if (onednn::is_slow_on_channels_last() && try_indirect_convolution(task)) {
    return true;
  }
  if (!try_onednn(task)) {
    return false;
  }
  if (task.result != features) {
    task.add_bias();
  }
  return true;
}

/// Whether a second thread would save a few microseconds at best. oneDNN would start one all the
/// same, and wait milliseconds for it if its core were busy.
bool is_small(const Convolution& task) {
  const int64_t terms = task[weight].numel() / task[weight].size(0);
  return task[features].numel() <= (int64_t{1} << 20) / terms;
}

void convolve_at_once(const Convolution& task) {
  const Tensor& out = task[task.result];
  // A bias that is added afterwards would make bfloat16 round twice.
  const bool rounds_once = task.result == features || !task.bias.defined();
  if (out.dtype() == DType::bfloat16 && rounds_once && try_onednn(task)) {
    return;
  }
  const Staging staging{accumulation_dtype(out.dtype()),
                        suggest_memory_format(out.spec(), out.dim() - 2)};
  staging.output(out, [&](const Tensor& result) {
    Convolution wide = task;
    wide[task.result] = result;
    for (Tensor& each : wide.tensors) {
      each = to(each, staging.dtype);
    }
    wide.bias = task.bias.defined() ? to(task.bias, staging.dtype) : Tensor();
    if (staging.dtype != DType::float32 || !try_with_bias(wide)) {
      convolve_in_tiles(wide, tiles_for_columns(wide), PatchEdges::clipped, convolve_by_columns);
    }
  });
}

}  // namespace

void Convolution::add_bias() const {
  if (bias.defined()) {
    add_(movedim((*this)[result], 1, -1), bias);
  }
}

void convolve(const Convolution& task) {
  if (std::ranges::any_of(task.tensors, [](const Tensor& x) { return x.numel() == 0; })) {
    zero_(task[task.result]);
    task.add_bias();
    return;
  }
  std::optional<TeamScope> alone;
  if (is_small(task)) {
    alone.emplace(1);
  }
  convolve_in_tiles(task, tiles_for_copies(task), PatchEdges::zeros, convolve_at_once);
}

}  // namespace strata::cpu

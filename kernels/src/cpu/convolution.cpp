#include "cpu/convolution.h"

#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include <optional>

#include "cpu/columns.h"
#include "cpu/nesting.h"
#include "cpu/onednn.h"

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
}

void add_bias(const Convolution& task) {
  if (task.bias.defined()) {
    add_(movedim(task[task.result], 1, -1), task.bias);
  }
}

/// Whether oneDNN ran the task, whose tensors have a dtype that it may know.
bool try_with_bias(const Convolution& task) {
  if (!try_onednn(task)) {
    return false;
  }
  if (task.result != features) {
    add_bias(task);
  }
  return true;
}

/// Whether a second thread would save a few microseconds at best. oneDNN would start one all the
/// same, and wait milliseconds for it if its core were busy.
bool is_small(const Convolution& task) {
  const int64_t terms = task[weight].numel() / task[weight].size(0);
  return task[features].numel() <= (int64_t{1} << 20) / terms;
}

}  // namespace

void convolve(const Convolution& task) {
  const Tensor& out = task[task.result];
  if (std::ranges::any_of(task.tensors, [](const Tensor& x) { return x.numel() == 0; })) {
    zero_(out);
    add_bias(task);
    return;
  }
  std::optional<OneThread> alone;
  if (is_small(task)) {
    alone.emplace();
  }
  // A bias that is added afterwards would make bfloat16 round twice.
  const bool rounds_once = task.result == features || !task.bias.defined();
  if (out.dtype() == DType::bfloat16 && rounds_once && try_onednn(task)) {
    return;
  }
  const Staging staging{accumulator_dtype(out.dtype()), layout_of(out.spec(), out.dim() - 2)};
  staging.output(out, [&](const Tensor& result) {
    Convolution wide = task;
    wide[task.result] = result;
    for (Tensor& each : wide.tensors) {
      each = to(each, staging.dtype);
    }
    wide.bias = task.bias.defined() ? to(task.bias, staging.dtype) : Tensor();
    if (staging.dtype != DType::float32 || !try_with_bias(wide)) {
      convolve_by_columns(wide);
      add_bias(wide);
    }
  });
}

}  // namespace strata::cpu

#pragma once

#include <strata/nn/any_module.h>

#include <cstdint>

#pragma GCC visibility push(default)

namespace strata::distributed {

struct DataParallelOptions {
  /// Tensors of one dtype travel together, up to this many bytes. A larger one travels alone.
  int64_t bucket_bytes = int64_t{25} << 20;
};

/// Keeps the ranks' copies of a model equal while each trains on its own examples.
///
///     distributed::DataParallel parallel(model);
///     mse_loss(model(x), y).backward();
///     parallel.average_gradients();
///     optimizer.step();
///
/// Every rank must make each of these calls. Each first compares the ranks' parameters and buffers
/// by path, shape, dtype, freezing and ties, and throws MismatchError with the first difference.
class DataParallel {
 public:
  /// Copies the parameters and buffers of rank 0 into the others'. `model` must outlive this.
  explicit DataParallel(nn::AnyModule& model, const DataParallelOptions& options = {});

  /// Replaces each parameter's gradient by its mean over the ranks. A rank that has none counts as
  /// zeros, and if no rank has one, it stays undefined.
  void average_gradients() const;

  /// Copies the buffers of rank 0 into the others'. Between such calls each rank has its own, such
  /// as the running statistics of a batch norm.
  void broadcast_buffers() const;

 private:
  nn::AnyModule* model_;
  DataParallelOptions options_;
};

}  // namespace strata::distributed

#pragma GCC visibility pop

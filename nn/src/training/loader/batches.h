#pragma once

#include <strata/core/detail/mutex.h>
#include <strata/nn/data_loader.h>

#include <atomic>

namespace strata::nn {

/// What the copies of a loader share.
struct AnyDataLoader::Data {
  int64_t examples = 0;
  /// The tensors that hold all the examples, unless there is a function that gives each.
  Flat whole = {};
  std::function<Flat(int64_t)> example = {};
  /// Held while `example` makes a batch. So it has one caller at a time, and no fork splits a call.
  strata::detail::Mutex mutex = {};
};

/// Names a batch.
struct BatchPlace {
  friend bool operator==(const BatchPlace&, const BatchPlace&) = default;

  int64_t epoch = 0;
  int64_t index = 0;
};

/// Of one rank.
[[nodiscard]] int64_t batches_per_epoch(int64_t examples, const DataLoaderOptions& options);

/// Makes any batch of any epoch. A batch depends on its place, and on nothing that came before.
class BatchMaker {
 public:
  BatchMaker(std::shared_ptr<AnyDataLoader::Data> data, const DataLoaderOptions& options)
      : data_(std::move(data)), options_(options) {}

  /// If `is_unwanted` is set meanwhile, it gives up, and gives an unfinished batch.
  [[nodiscard]] AnyDataLoader::Flat make(BatchPlace place,
                                         const std::atomic<bool>& is_unwanted = false);

  [[nodiscard]] BatchPlace after(BatchPlace place) const;

 private:
  [[nodiscard]] std::vector<int64_t> examples_at(BatchPlace place);
  [[nodiscard]] AnyDataLoader::Flat stack_examples(std::span<const int64_t> indices, int64_t epoch,
                                                   const std::atomic<bool>& is_unwanted) const;

  std::shared_ptr<AnyDataLoader::Data> data_;
  DataLoaderOptions options_;
  /// The latest epoch's, if it shuffles.
  Tensor order_;
  int64_t ordered_epoch_ = -1;
};

}  // namespace strata::nn

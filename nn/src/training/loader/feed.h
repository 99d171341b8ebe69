#pragma once

#include "training/loader/batches.h"

namespace strata::nn {

/// Gives one loader its batches. It may have a thread that makes the next ones meanwhile.
class AnyDataLoader::Feed {
 public:
  Feed(BatchMaker maker, int64_t prefetch);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed();

  /// Throws what making that batch threw, and makes it anew if it is asked for again.
  [[nodiscard]] Flat take(BatchPlace place);

 private:
  class Worker;

  void stop();

  BatchMaker maker_;
  int64_t prefetch_;
  std::unique_ptr<Worker> worker_;
  /// What the worker gives next.
  BatchPlace expected_;
};

}  // namespace strata::nn

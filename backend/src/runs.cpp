#include "runs.h"

#include <algorithm>
#include <ranges>

namespace strata::backend {
namespace {

/// About as many bytes as a bus moves in the time that starting a copy takes.
constexpr double bytes_per_start = 8192;

}  // namespace

Runs Runs::exact(const TensorSpec& to, const TensorSpec& from) {
  Runs runs;
  if (to.numel().guard() == 0) {
    return runs;
  }
  const int64_t width = element_size(to.dtype);
  for (size_t d = 0; d < to.shape.size(); ++d) {
    if (to.shape[d].guard() > 1 && to.strides[d].guard() > 0) {
      runs.loops_.push_back(
          {to.shape[d].guard(), to.strides[d].guard() * width, from.strides[d].guard() * width});
    }
  }
  std::ranges::sort(runs.loops_, std::greater(), &Loop::to_step);
  runs.bytes_each_ = width;
  while (!runs.loops_.empty() && runs.loops_.back().to_step == runs.bytes_each_ &&
         runs.loops_.back().from_step == runs.bytes_each_) {
    runs.bytes_each_ *= runs.loops_.back().size;
    runs.loops_.pop_back();
  }
  return runs;
}

Runs Runs::covering(const TensorSpec& spec) {
  const auto cost = [](const Runs& runs) {
    return static_cast<double>(runs.count()) *
           (bytes_per_start + static_cast<double>(runs.bytes_each_));
  };
  Runs best = exact(spec, spec);
  for (Runs wider = best; !wider.loops_.empty();) {
    wider.bytes_each_ += (wider.loops_.back().size - 1) * wider.loops_.back().to_step;
    wider.loops_.pop_back();
    if (cost(wider) < cost(best)) {
      best = wider;
    }
  }
  return best;
}

int64_t Runs::count() const {
  int64_t count = bytes_each_ > 0 ? 1 : 0;
  for (const Loop& loop : loops_) {
    count *= loop.size;
  }
  return count;
}

void Runs::for_each(const std::function<void(int64_t, int64_t)>& visit) const {
  const int64_t total = count();
  for (int64_t run = 0; run < total; ++run) {
    int64_t to = 0;
    int64_t from = 0;
    int64_t rest = run;
    for (const Loop& loop : std::views::reverse(loops_)) {
      const int64_t index = rest % loop.size;
      to += index * loop.to_step;
      from += index * loop.from_step;
      rest /= loop.size;
    }
    visit(to, from);
  }
}

}  // namespace strata::backend

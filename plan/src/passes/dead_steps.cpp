#include <algorithm>

#include "passes/passes.h"

namespace strata::planning {
namespace {

/// A buffer is needed if something else can see it or a live step reads it. A step is live if it
/// has effects or writes to such a buffer.
class Liveness {
 public:
  explicit Liveness(Program& program)
      : roots_(program.buffers.size()),
        writers_(program.buffers.size()),
        is_needed_(program.buffers.size()),
        is_touched_(is_needed_) {
    for (BufferId buffer = 0; buffer < roots_.size(); ++buffer) {
      roots_[buffer] = program.memory_of(buffer);
    }
    survey(program.steps, nullptr);
    for (BufferId buffer = 0; buffer < program.buffers.size(); ++buffer) {
      if (program.buffers[buffer].is_shared()) {
        need(buffer);
      }
    }
    while (!pending_.empty()) {
      const Step* const step = pending_.back();
      pending_.pop_back();
      revive(*step);
    }
  }

  void sweep(Block& block) {
    for (Step& step : block) {
      std::ranges::for_each(step.blocks, [&](Block& inner) { sweep(inner); });
      if (auto* const loop = step.as<Repeat>()) {
        drop_rows(step.reads, loop->read_rows);
        drop_rows(step.writes, loop->written_rows);
      } else if (step.is<Declare>()) {
        std::erase_if(step.writes,
                      [&](const View& view) { return !is_needed_[roots_[view.buffer]]; });
      }
    }
    block.remove_if([&](const Step& step) { return !is_live_[step.position]; });
  }

 private:
  void survey(Block& block, const Step* parent) {
    for (Step& step : block) {
      step.position = parents_.size();
      parents_.push_back(parent);
      is_live_.push_back(false);
      for_each_row(step,
                   [&](BufferId row, const View& stack) { roots_[row] = roots_[stack.buffer]; });
      if (step.has_effects || step.may_throw) {
        pending_.push_back(&step);
      }
      for (const View& view : step.is<Repeat>() ? std::span<const View>() : step.writes) {
        writers_[roots_[view.buffer]].push_back(&step);
      }
      std::ranges::for_each(step.blocks, [&](Block& inner) { survey(inner, &step); });
    }
  }

  void need(BufferId buffer) {
    const BufferId root = roots_[buffer];
    if (!is_needed_[root]) {
      is_needed_[root] = true;
      pending_.insert(pending_.end(), writers_[root].begin(), writers_[root].end());
    }
  }

  void revive(const Step& step) {
    if (is_live_[step.position]) {
      return;
    }
    is_live_[step.position] = true;
    if (parents_[step.position] != nullptr) {
      pending_.push_back(parents_[step.position]);
    }
    if (step.is<Repeat>()) {
      return;
    }
    for (const View& view : step.reads) {
      need(view.buffer);
      is_touched_[view.buffer] = true;
    }
    for (const View& view : step.writes) {
      is_touched_[view.buffer] = true;
    }
  }

  /// An inner loop's rows count too, so its step must have been swept.
  void drop_rows(std::vector<View>& stacks, std::vector<BufferId>& rows) {
    for (size_t i = rows.size(); i-- > 0;) {
      if (is_touched_[rows[i]]) {
        is_touched_[stacks[i].buffer] = true;
      } else {
        stacks.erase(stacks.begin() + static_cast<ptrdiff_t>(i));
        rows.erase(rows.begin() + static_cast<ptrdiff_t>(i));
      }
    }
  }

  std::vector<BufferId> roots_;
  std::vector<SmallVector<const Step*, 1>> writers_;
  std::vector<bool> is_needed_;
  std::vector<bool> is_touched_;
  // By position.
  std::vector<const Step*> parents_;
  std::vector<bool> is_live_;
  std::vector<const Step*> pending_;
};

}  // namespace

void drop_dead_steps(Program& program) { Liveness(program).sweep(program.steps); }

}  // namespace strata::planning

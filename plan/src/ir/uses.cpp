#include "ir/uses.h"

#include <algorithm>

#include "ir/geometry.h"

namespace strata::planning {
namespace {

size_t count_up_to(const Uses::Positions& positions, size_t position) {
  return std::ranges::upper_bound(positions, position) - positions.begin();
}

bool has_any(const Uses::Positions& positions, size_t from, size_t to) {
  return count_up_to(positions, to) > count_up_to(positions, from);
}

/// It takes little time where `more` is short, or comes last as in a chain of updates.
void merge_positions(Uses::Positions& positions, const Uses::Positions& more) {
  for (const size_t position : more) {
    positions.insert(std::ranges::upper_bound(positions, position), position);
  }
}

void erase_position(Uses::Positions& positions, size_t position) {
  if (auto* const found = std::ranges::lower_bound(positions, position);
      found != positions.end() && *found == position) {
    positions.erase(found);
  }
}

std::optional<TensorSpec> followed(const View& view, const TensorSpec& from, const TensorSpec& to) {
  std::optional<TensorSpec> spec = restride(view.spec, from, to);
  return spec && view.is_rigid && !lie_alike(*spec, view.spec) ? std::nullopt : spec;
}

}  // namespace

Uses::Uses(Program& program)
    : program_(program), buffers_(program.buffers.size()), roots_(program.buffers.size()) {
  for (BufferId id = 0; id < roots_.size(); ++id) {
    roots_[id] = program.memory_of(id);
  }
  number(program.steps);
  std::vector<const Step*> loops;
  record(program.steps, loops);
}

void Uses::number(Block& block) {
  for (Step& step : block) {
    step.position = ++count_;
    for (Block& inner : step.blocks) {
      number(inner);
    }
    step.end = step.blocks.empty() ? count_ : ++count_;
  }
}

void Uses::record(Block& block, std::vector<const Step*>& loops) {
  for (Step& step : block) {
    const auto note = [&](View& view, bool is_write) {
      buffers_[view.buffer].all.push_back({&view, &step, is_write});
      OfBuffer& uses = buffers_[roots_[view.buffer]];
      uses.home = uses.is_used() ? uses.home : &block;
      uses.touches.push_back(step.position);
      if (is_write) {
        uses.writes.push_back(step.position);
      }
      const Buffer::Kind kind = program_.buffers[roots_[view.buffer]].kind;
      const size_t born =
          kind == Buffer::Kind::operand || kind == Buffer::Kind::constant ? 0 : uses.touches[0];
      const auto entered =
          std::ranges::find_if(loops, [&](const Step* loop) { return loop->position >= born; });
      uses.last = std::max(uses.last, entered != loops.end() ? (*entered)->end : step.end);
    };
    std::ranges::for_each(step.reads, [&](View& view) { note(view, false); });
    std::ranges::for_each(step.writes, [&](View& view) { note(view, true); });
    cut_ = cut_ == 0 && step.is<Return>() ? step.position : cut_;
    if (step.is_barrier) {
      barriers_.push_back(step.position);
    }
    if (step.may_throw || step.is_barrier) {
      witnesses_.push_back(step.position);
    }
    for_each_row(step,
                 [&](BufferId row, const View& stack) { roots_[row] = roots_[stack.buffer]; });
    const bool is_loop = step.is<Repeat, While>();
    loops.resize(loops.size() + (is_loop ? 1 : 0), &step);
    for (Block& inner : step.blocks) {
      record(inner, loops);
    }
    loops.resize(loops.size() - (is_loop ? 1 : 0));
  }
}

bool Uses::may_change(BufferId buffer, size_t from, size_t to) const {
  return version(buffer, from + 1) != version(buffer, std::max(from, to) + 1);
}

bool Uses::is_touched(BufferId buffer, size_t from, size_t to) const {
  return has_any(buffers_[root(buffer)].touches, from, to);
}

bool Uses::has_witness(size_t from, size_t to) const { return has_any(witnesses_, from, to); }

size_t Uses::version(BufferId buffer, size_t position) const {
  return count_up_to(buffers_[root(buffer)].writes, position - 1) +
         (program_.buffers[root(buffer)].is_shared() ? count_up_to(barriers_, position - 1) : 0);
}

Step* Uses::definition(BufferId buffer) const {
  const OfBuffer& uses = buffers_[buffer];
  if (program_.buffers[buffer].kind != Buffer::Kind::temporary || uses.writes.size() != 1) {
    return nullptr;
  }
  const auto* const write = std::ranges::find_if(uses.all, &Use::is_write);
  return write != uses.all.end() ? write->step : nullptr;
}

const Uses::Use* Uses::only_read(BufferId buffer) const {
  const OfBuffer& uses = buffers_[buffer];
  if (!program_.buffers[buffer].is_private() || uses.all.size() != 2 || uses.writes.size() != 1) {
    return nullptr;
  }
  return &uses.all[uses.all[0].is_write ? 1 : 0];
}

bool Uses::move(const View& from, const View& to, const Step* spared) {
  // Copies, since either may be among the uses.
  const auto [source, source_spec] = std::pair(from.buffer, from.spec);
  const auto [target, target_spec] = std::pair(to.buffer, to.spec);
  OfBuffer& old = buffers_[source];
  std::vector<TensorSpec> specs;
  specs.reserve(old.all.size());
  for (const Use& use : old.all) {
    std::optional<TensorSpec> spec =
        use.step == spared ? use.view->spec : followed(*use.view, source_spec, target_spec);
    if (!spec) {
      return false;
    }
    specs.push_back(std::move(*spec));
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    old.all[i].view->spec = std::move(specs[i]);
  }
  if (source == target) {
    return true;
  }
  if (!knows(target)) {
    buffers_.resize(target + 1);
    roots_.resize(target + 1);
    roots_[target] = target;
  }
  OfBuffer moved = std::exchange(buffers_[source], {});
  for (const Use& use : moved.all) {
    if (use.step == spared) {
      erase_position(moved.touches, spared->position);
      if (use.is_write) {
        erase_position(moved.writes, spared->position);
      }
      continue;
    }
    use.view->buffer = target;
    buffers_[target].all.push_back(use);
    if (use.step->is<Repeat>()) {
      std::ranges::replace(roots_, source, root(target));
    }
  }
  OfBuffer& heir = buffers_[root(target)];
  merge_positions(heir.touches, moved.touches);
  merge_positions(heir.writes, moved.writes);
  heir.last = std::max(heir.last, moved.last);
  return true;
}

bool Uses::can_move(const View& from, const TensorSpec& to) const {
  return std::ranges::all_of(buffers_[from.buffer].all, [&](const Use& use) {
    return followed(*use.view, from.spec, to).has_value();
  });
}

void Uses::cancel(Step& step) {
  for (const auto& [views, are_writes] :
       {std::pair(&step.reads, false), std::pair(&step.writes, true)}) {
    for (const View& view : *views) {
      auto& all = buffers_[view.buffer].all;
      auto* const found = std::ranges::find(all, &view, &Use::view);
      if (found == all.end()) {
        continue;
      }
      all.erase(found);
      erase_position(buffers_[root(view.buffer)].touches, step.position);
      if (are_writes) {
        erase_position(buffers_[root(view.buffer)].writes, step.position);
      }
    }
  }
  step = {.name = {}, .work = Declare(), .position = step.position, .end = step.end};
}

void Uses::replace(Step& step, Step other) {
  cancel(step);
  other.position = other.end = step.position;
  step = std::move(other);
  for (const auto& [views, are_writes] :
       {std::pair(&step.reads, false), std::pair(&step.writes, true)}) {
    for (View& view : *views) {
      buffers_[view.buffer].all.push_back({&view, &step, are_writes});
      OfBuffer& uses = buffers_[root(view.buffer)];
      merge_positions(uses.touches, {step.position});
      merge_positions(uses.writes, Positions(are_writes ? 1 : 0, step.position));
      uses.last = std::max(uses.last, step.position);
    }
  }
}

}  // namespace strata::planning

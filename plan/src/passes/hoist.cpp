#include <algorithm>
#include <unordered_set>

#include "ir/uses.h"
#include "passes/passes.h"

namespace strata::planning {
namespace {

void hoist_from(Block& outer, Block::iterator loop, const Program& program, const Uses& uses) {
  std::unordered_set<BufferId> rows;
  if (const auto* const repeat = loop->as<Repeat>()) {
    rows.insert(repeat->read_rows.begin(), repeat->read_rows.end());
  }
  std::unordered_set<BufferId> hoisted;
  const auto is_steady = [&](const View& view) {
    return hoisted.contains(view.buffer) ||
           (!rows.contains(view.buffer) &&
            !uses.may_change(view.buffer, loop->position, loop->end));
  };
  for (Block& body : loop->blocks) {
    for (auto next = body.begin(); next != body.end();) {
      const auto step = next++;
      const auto is_own_result = [&](const View& view) {
        return program.is_own(view) && uses.definition(view.buffer) == &*step;
      };
      if (step->is_pure() && !step->may_throw && std::ranges::all_of(step->reads, is_steady) &&
          std::ranges::all_of(step->writes, is_own_result)) {
        std::ranges::for_each(step->writes, [&](const View& view) { hoisted.insert(view.buffer); });
        outer.splice(loop, body, step);
      }
    }
  }
}

void hoist_within(Block& block, const Program& program, const Uses& uses) {
  for (auto step = block.begin(); step != block.end(); ++step) {
    for (Block& inner : step->blocks) {
      hoist_within(inner, program, uses);
    }
    if (step->is<Repeat, While>()) {
      hoist_from(block, step, program, uses);
    }
  }
}

}  // namespace

void hoist(Program& program) { hoist_within(program.steps, program, Uses(program)); }

}  // namespace strata::planning

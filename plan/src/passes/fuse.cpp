#include <algorithm>
#include <ranges>

#include "ir/geometry.h"
#include "passes/fusion_group.h"
#include "passes/passes.h"

namespace strata::planning {
namespace {

/// Keeps the time to compile in proportion to the program.
constexpr size_t most_open_groups = 8;

/// Goes through a block once. A group stays *open*, and its steps are put off, until something that
/// cannot join depends on it. So no open group depends on another.
class BlockFuser {
 public:
  BlockFuser(const Program& program, const Uses& uses, Block& block)
      : program_(program), uses_(uses), block_(block) {}

  void run(Block& absorbed) {
    for (auto next = block_.begin(); next != block_.end();) {
      const auto step = next++;
      for (Block& inner : step->blocks) {
        BlockFuser(program_, uses_, inner).run(absorbed);
      }
      if (step->is_fusible() && is_empty(step->writes[0].spec)) {
        step->work = Declare();
      }
      if (step->is_fusible()) {
        place(step);
        absorbed.splice(absorbed.end(), block_, step);
        continue;
      }
      const bool sees_all = step->is<Boxed, Return>() || !step->blocks.empty();
      close(step, [&](const FusionGroup& group) {
        return sees_all || group.bond_with(*step) == Bond::depends ||
               (step->may_throw && group.writes_shared_buffer()) ||
               (!step->is<Declare>() && !group.is_awaited(step->position));
      });
    }
    close(block_.end(), [](const FusionGroup& /*group*/) { return true; });
  }

 private:
  using Bond = FusionGroup::Bond;

  void place(Block::iterator step) {
    const bool is_scalar =
        hinted_count((step->is<Reduce>() ? step->reads : step->writes)[0].spec.shape) == 1;
    std::vector<std::pair<FusionGroup*, Bond>> bonds;
    for (FusionGroup& group : open_ | std::views::reverse) {
      bonds.emplace_back(&group, group.bond_with(*step));
    }
    const FusionGroup* joined = nullptr;
    for (const Bond wanted : {Bond::depends, Bond::shares_input, Bond::none}) {
      for (const auto& [group, bond] : bonds) {
        // A stranger joins only a group that goes on, since the two may then meet.
        const bool is_welcome =
            bond != Bond::none ||
            (is_scalar ? group->is_scalar() : group->is_awaited(step->position));
        if (joined == nullptr && bond == wanted && is_welcome && group->try_add(*step)) {
          joined = group;
        }
      }
    }
    close(step, [&](const FusionGroup& group) {
      return &group != joined &&
             (std::ranges::count(bonds,
                                 std::pair(const_cast<FusionGroup*>(&group), Bond::depends)) > 0 ||
              (open_.size() >= most_open_groups && &group == &open_.front()));
    });
    if (joined == nullptr) {
      open_.emplace_back(program_, uses_, *step);
    }
  }

  template <class Test>
  void close(Block::iterator before, const Test& must_close) {
    open_.remove_if([&](const FusionGroup& group) {
      if (!must_close(group)) {
        return false;
      }
      if (Step loop = group.finish(); !loop.writes.empty()) {
        block_.insert(before, std::move(loop));
      }
      return true;
    });
  }

  const Program& program_;
  const Uses& uses_;
  Block& block_;
  std::list<FusionGroup> open_;
};

}  // namespace

void fuse(Program& program) {
  const Uses uses(program);
  Block absorbed;  // The uses point into them.
  BlockFuser(program, uses, program.steps).run(absorbed);
}

}  // namespace strata::planning

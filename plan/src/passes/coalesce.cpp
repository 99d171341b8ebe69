#include <algorithm>

#include "ir/geometry.h"
#include "ir/uses.h"
#include "passes/passes.h"

namespace strata::planning {
namespace {

bool is_straight_copy(const Step& step) {
  return step.is<Copy>() && step.reads[0].spec.dtype == step.writes[0].spec.dtype &&
         lie_alike(step.reads[0].spec, step.writes[0].spec);
}

class Coalescer {
 public:
  explicit Coalescer(Program& program)
      : program_(program), uses_(program), origins_(program.buffers.size()) {}

  void visit(const Block& block, Step& copy) {
    if (!is_straight_copy(copy)) {
      return;
    }
    const View from = copy.reads[0];
    const View to = copy.writes[0];
    const bool is_first = program_.is_own(to) && uses_[to.buffer].touches[0] == copy.position;
    const bool is_idle = from.buffer == to.buffer && coincide(from.spec, to.spec);
    const bool is_movable = program_.is_own(from) && uses_.root(to.buffer) != from.buffer &&
                            !uses_.is_cut(uses_[from.buffer].touches[0], copy.position);
    const bool is_local = uses_[from.buffer].home == &block;
    if (is_idle ||
        (is_movable && ((is_first && inherit(copy)) ||
                        (is_local && (update_in_place(copy) || write_directly(copy)))))) {
      uses_.cancel(copy);
    } else if (is_first) {
      origins_[to.buffer] = &copy;
    }
  }

 private:
  /// The copy takes the memory of a source that nothing else needs.
  bool inherit(Step& copy) {
    return uses_[copy.reads[0].buffer].last == copy.position &&
           uses_.move(copy.writes[0], copy.reads[0], &copy);
  }

  /// Whether the target could stand for the source from the copy on.
  [[nodiscard]] bool stay_equal(const Step& copy) const {
    const BufferId source = copy.reads[0].buffer;
    const size_t last = uses_[source].last;
    return !uses_.may_change(source, copy.position, last) &&
           !uses_.may_change(copy.writes[0].buffer, copy.position, last);
  }

  [[nodiscard]] bool outlives_errors(BufferId buffer) const {
    return program_.buffers[uses_.root(buffer)].is_shared();
  }

  /// For a source that began as a copy of the target.
  bool update_in_place(Step& copy) {
    const View& to = copy.writes[0];
    const Uses::OfBuffer& source = uses_[copy.reads[0].buffer];
    Step* const origin = origins_[copy.reads[0].buffer];
    if (origin == nullptr || !origin->is<Copy>() || origin->reads[0].buffer != to.buffer ||
        !coincide(origin->reads[0].spec, to.spec) ||
        !coincide(origin->writes[0].spec, copy.reads[0].spec) || !stay_equal(copy)) {
      return false;
    }
    const size_t changed = source.writes.size() > 1 ? source.writes[1] : copy.position;
    // A built-in update checks its indices before it writes, so its own error leaves no trace.
    if (uses_.may_change(to.buffer, origin->position, copy.position - 1) ||
        uses_.is_touched(to.buffer, changed - 1, copy.position - 1) ||
        (outlives_errors(to.buffer) && !copy.as<Copy>()->may_come_early &&
         uses_.has_witness(changed, copy.position)) ||
        !uses_.move(copy.reads[0], to, &copy)) {
      return false;
    }
    uses_.cancel(*origin);
    return true;
  }

  /// What makes the source writes to the target instead.
  bool write_directly(Step& copy) {
    const View& to = copy.writes[0];
    const size_t before = uses_[copy.reads[0].buffer].touches[0] - 1;
    const bool is_new = uses_[uses_.root(to.buffer)].touches[0] == copy.position &&
                        program_.buffers[to.buffer].kind == Buffer::Kind::temporary;
    return !uses_.is_touched(to.buffer, before, copy.position - 1) && stay_equal(copy) &&
           (is_new || !outlives_errors(to.buffer) || !uses_.has_witness(before, copy.position)) &&
           uses_.move(copy.reads[0], to, &copy);
  }

  Program& program_;
  Uses uses_;
  /// For each buffer, the copy that it began as.
  std::vector<Step*> origins_;
};

}  // namespace

void coalesce(Program& program) {
  Coalescer coalescer(program);
  for_each_step(program.steps,
                [&](Block& block, Block::iterator step) { coalescer.visit(block, *step); });
}

void orient_products(Program& program) {
  Uses uses(program);
  for_each_step(program.steps, [&](Block& /*block*/, Block::iterator step) {
    const Uses::Use* const read =
        step->is<Product>() ? uses.only_read(step->writes[0].buffer) : nullptr;
    if (read == nullptr || !read->step->is<Copy>() || !program.is_own(*read->view) ||
        !program.is_own(step->writes[0])) {
      return;
    }
    View& result = step->writes[0];
    const View& copy = read->step->writes[0];
    const std::optional<TensorSpec> wanted = restride(result.spec, read->view->spec, copy.spec);
    if (!wanted || is_row_major(*wanted) || !is_row_major(transposed(*wanted, 1, 2))) {
      return;
    }
    TensorSpec turned = *wanted;
    turned.offset = 0;
    if (uses.move(result, {result.buffer, turned})) {
      std::swap(step->reads[0].spec, step->reads[1].spec);
      std::swap(step->reads[0].buffer, step->reads[1].buffer);
      for (View* const view : {&result, &step->reads.front(), &step->reads.back()}) {
        view->spec = transposed(view->spec, 1, 2);
      }
    }
  });
}

}  // namespace strata::planning

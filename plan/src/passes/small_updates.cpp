// Two things that would keep a small update of a large buffer from being made in place.
#include <algorithm>
#include <tuple>

#include "ir/geometry.h"
#include "ir/uses.h"
#include "passes/passes.h"

namespace strata::planning {
namespace {

/// Below this, a pass over everything costs less than a step more, and may be fused.
constexpr int64_t least_narrowed = 4096;

/// `sum = other + sparse`, where `sparse` is zeros but for what `update` has written.
struct SparseSum {
  Block* block;
  Block::iterator sum;
  size_t side;
  Step* zeros;
  View update;
  /// That part of the sum.
  TensorSpec part;
};

std::optional<SparseSum> match_sparse(Block& block, Block::iterator sum, size_t side,
                                      const Program& program, const Uses& uses) {
  const View& sparse = sum->reads[side];
  const Uses::OfBuffer& of_sparse = uses[sparse.buffer];
  const auto& all = of_sparse.all;
  if (!program.is_own(sparse) || all.size() != 3 || of_sparse.writes.size() != 2 ||
      of_sparse.home != &block || of_sparse.touches[2] != sum->position) {
    return std::nullopt;
  }
  const auto write_at = [&](size_t position) {
    return *std::ranges::find(all, position,
                              [](const Uses::Use& use) { return use.step->position; });
  };
  const Uses::Use first = write_at(of_sparse.writes[0]);
  const Uses::Use second = write_at(of_sparse.writes[1]);
  const Step* const number = first.step->is<Copy>() && program.is_own(*first.view)
                                 ? uses.definition(first.step->reads[0].buffer)
                                 : nullptr;
  if (number == nullptr || !number->is<Fill>() || !number->as<Fill>()->value.is(0) ||
      !second.step->is_pure() ||
      4 * hinted_count(second.view->spec.shape) > hinted_count(sparse.spec.shape)) {
    return std::nullopt;
  }
  const std::optional<TensorSpec> part =
      restride(second.view->spec, sparse.spec, sum->writes[0].spec);
  return part ? std::optional(SparseSum{&block, sum, side, first.step, *second.view, *part})
              : std::nullopt;
}

}  // namespace

void narrow_sums(Program& program) {
  const Uses uses(program);
  std::vector<SparseSum> found;
  for_each_step(program.steps, [&](Block& block, Block::iterator step) {
    const auto is_other = [&](const View& view) {
      return view.spec.dtype != step->writes[0].spec.dtype;
    };
    if (!step->is_plain_map("add") || step->reads.size() != 2 ||
        std::ranges::any_of(step->reads, is_other) ||
        hinted_count(step->writes[0].spec.shape) < least_narrowed) {
      return;
    }
    for (const size_t side : {1, 0}) {
      if (std::optional<SparseSum> match = match_sparse(block, step, side, program, uses)) {
        found.push_back(std::move(*match));
        return;
      }
    }
  });
  for (const auto& [block, sum, side, zeros, update, part] : found) {
    const View all = sum->writes[0];
    block->insert(sum, {"", Copy(), {sum->reads[1 - side]}, {all}});
    sum->reads[side] = update;
    sum->reads[1 - side] = {all.buffer, part};
    sum->writes[0] = program.add_temporary(ordered_like(part.shape, part.dtype, part));
    block->insert(std::next(sum), {"", Copy(), {sum->writes[0]}, {{all.buffer, part}}});
    *zeros = {"", Declare(), {}, zeros->writes};
  }
}

void save_late_reads(Program& program) {
  const Uses uses(program);
  std::vector<std::tuple<Block*, Block::iterator, View*>> found;
  for_each_step(program.steps, [&](Block& block, Block::iterator copy) {
    if (!copy->is<Copy>() || !program.is_own(copy->reads[0]) || !program.is_own(copy->writes[0]) ||
        uses[copy->reads[0].buffer].home != &block) {
      return;
    }
    const auto& all = uses[copy->reads[0].buffer].all;
    const auto* const later = std::ranges::upper_bound(
        all, copy->position, {}, [](const Uses::Use& use) { return use.step->position; });
    const int64_t count = hinted_count(copy->reads[0].spec.shape);
    int64_t left = count / 4;
    const auto is_small_read = [&](const Uses::Use& use) {
      left -= hinted_count(use.view->spec.shape);
      return !use.is_write && use.step->is_fusible() && left >= 0;
    };
    if (count >= least_narrowed && std::all_of(later, all.end(), is_small_read)) {
      std::for_each(later, all.end(),
                    [&](const Uses::Use& use) { found.emplace_back(&block, copy, use.view); });
    }
  });
  for (const auto& [block, copy, read] : found) {
    const View saved =
        program.add_temporary(ordered_like(read->spec.shape, read->spec.dtype, read->spec));
    block->insert(copy, {"", Copy(), {std::exchange(*read, saved)}, {saved}});
  }
}

}  // namespace strata::planning

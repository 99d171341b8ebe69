#include "passes/passes.h"

namespace strata::planning {

void optimize(Program& program) {
  // Most passes ask whether a buffer has other readers, so dead ones must be gone before each.
  for (const auto pass : {coalesce, orient_products, simplify, coalesce, hoist, find_attention,
                          fold, choose_layers, choose_layouts, take_epilogues}) {
    drop_dead_steps(program);
    pass(program);
  }
  drop_dead_steps(program);
  merge_layers(program);
  pack_weights(program);
  for (const auto pass : {simplify, hoist, fold, fuse}) {
    pass(program);
    drop_dead_steps(program);
  }
}

}  // namespace strata::planning

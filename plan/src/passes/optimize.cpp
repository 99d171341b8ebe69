#include "passes/integer_products.h"
#include "passes/passes.h"

namespace strata::planning {
namespace {

template <class... Kinds>
bool has_step(const Program& program) {
  bool is_found = false;
  for_each_step(program.steps, [&](const Block& /*block*/, Block::const_iterator step) {
    is_found = is_found || step->is<Kinds...>();
  });
  return is_found;
}

}  // namespace

void optimize(Program& program) {
  // Most passes ask whether a buffer has other readers, so dead ones must be gone before each.
  const auto run = [&](auto... passes) { ((passes(program), drop_dead_steps(program)), ...); };
  drop_dead_steps(program);
  const bool has_loops = has_step<Repeat, While>(program);
  const bool has_products = has_step<Product>(program);
  if (has_products) {
    run(find_integer_products);
  }
  run(coalesce, narrow_sums);
  if (has_products) {
    run(orient_products);
  }
  run(simplify);
  save_late_reads(program);
  run(coalesce);
  if (has_loops) {
    run(hoist);
  }
  if (has_products) {
    run(find_attention);
  }
  run(share_heads, fold);
  if (has_step<Product, KernelCall>(program)) {
    choose_layers(program);
  }
  if (has_step<Product, Layer>(program)) {
    run(choose_layouts, take_epilogues);
    merge_layers(program);
    run(pack_weights, simplify, hoist, fold);
    add_in_place(program);
  }
  run(fuse);
}

}  // namespace strata::planning

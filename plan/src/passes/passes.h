#pragma once

#include "ir/program.h"

// Each pass keeps what a program gives, writes, draws and throws.
namespace strata::planning {

/// Runs the passes below. Afterwards no step is fusible, and each `Layer` has its weights as it
/// reads them.
void optimize(Program& program);

void drop_dead_steps(Program& program);

/// Lets the two sides of a copy be one buffer, which turns an update of a copy into one in place.
void coalesce(Program& program);

/// Adds only that part of a tensor of zeros which has been written, as for the gradient of a slice.
void narrow_sums(Program& program);

/// Copies the few elements that are read from a buffer after it has been copied, so that it need
/// not be.
void save_late_reads(Program& program);

/// Has a product give its result in the order that a copy would put it in.
void orient_products(Program& program);

/// Reads through copies, and removes repeated and idle calls.
void simplify(Program& program);

/// Moves what does not change out of loops.
void hoist(Program& program);

/// Replaces a product, a softmax and a product by one step.
void find_attention(Program& program);

/// Has attention read the heads that its queries share, rather than a copy with their repeats.
void share_heads(Program& program);

/// Works out now whatever depends only on fixed buffers.
void fold(Program& program);

/// Turns the products and convolutions whose weights are worth packing into layers.
void choose_layers(Program& program);

/// Gives layers their images with adjacent channels, and keeps what follows them that way.
void choose_layouts(Program& program);

/// Has layers and products make the pointwise calls that follow them.
void take_epilogues(Program& program);

/// Has a layer or a product write over an addend that nothing else needs, which is then in the
/// cache.
void add_in_place(Program& program);

/// Makes one layer of those that share an input. `pack_weights` must follow.
void merge_layers(Program& program);

/// Packs fixed weights now, and adds a step for any others.
void pack_weights(Program& program);

/// Gathers the fusible steps into loops.
void fuse(Program& program);

}  // namespace strata::planning

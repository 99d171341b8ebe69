#pragma once

#include <strata/dispatch/library.h>

namespace strata {

/// `conv1d`, `conv_transpose2d` and the like: `convolution` for one number of spatial dimensions.
void define_ranked_convolutions(Library& aten);

}  // namespace strata

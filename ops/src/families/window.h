#pragma once

#include <strata/dispatch/batch_rule.h>

#include <string_view>

#include "cpu/windows.h"
#include "support/checks.h"

// What the operators that slide a window over images share. `rank` counts the spatial dimensions,
// which are the last ones.
namespace strata {

/// The argument `name` with a value for each spatial dimension, where one may stand for all. Throws
/// ValueError for another length, or for a value below `least`.
[[nodiscard]] Shape per_dimension(std::string_view name, const Shape& values, int64_t rank,
                                  int64_t least);

[[nodiscard]] Shape spatial_sizes(const Shape& shape, int64_t rank);

/// `shape` with `sizes` for its last ones.
[[nodiscard]] Shape with_spatial_sizes(Shape shape, const Shape& sizes);

/// Throws ShapeError unless `x` is [channels, ...] or [batch, channels, ...] with no spatial size
/// of 0.
void require_images(NamedSpec x, int64_t rank);

/// `require_images`, and at least one channel. Only a batch may be empty.
void require_channels(NamedSpec x, int64_t rank);

/// A window's size and how it moves. Making one checks the arguments.
struct Sliding {
  Sliding(int64_t rank, const Shape& kernel_size, const Shape& strides, const Shape& paddings,
          const Shape& dilations);

  [[nodiscard]] int64_t rank() const { return std::ssize(kernel); }

  /// The length from a window's first element to its last, along spatial dimension `d`.
  [[nodiscard]] SymInt reach(int64_t d) const { return (dilation[d] * (kernel[d] - 1)) + 1; }

  /// How many windows fit along each spatial dimension of `shape`, which is that of the argument
  /// `name`. Throws ShapeError if none does.
  [[nodiscard]] Shape count_windows(std::string_view name, const Shape& shape,
                                    bool ceil_mode = false) const;

  /// The least spatial sizes in which as many windows fit as the last sizes of `counts` say.
  [[nodiscard]] Shape covered_sizes(const Shape& counts) const;

  /// For a kernel. Only the spatial sizes of the two shapes are read.
  [[nodiscard]] cpu::Windows windows(const Shape& image, const Shape& counts) const;

  Shape kernel;
  Shape stride;
  Shape padding;
  Shape dilation;
};

/// `x` with its dimension `dim` split into one for each example of the call, and the rest.
[[nodiscard]] Tensor split_examples(const BatchCall& call, const Tensor& x, int64_t dim,
                                    SymInt rest);

/// For an operator whose tensors all start with a batch of samples if the first has `full_rank`
/// dimensions, and all lack it otherwise.
[[nodiscard]] BatchRule batch_as_samples(int64_t full_rank);

}  // namespace strata

#pragma once

#include "convolution/convolution.h"
#include "onednn/onednn_primitive.h"

namespace strata::cpu::onednn {

/// All that a convolution primitive is generated for.
struct ConvolutionKey {
  using Part = Convolution::Part;
  using enum Convolution::Part;
  using Sizes = dnnl::memory::dims;

  auto operator<=>(const ConvolutionKey&) const = default;

  /// `leading`, and then `field` of each spatial axis. One axis counts as two, for which oneDNN has
  /// the most kernels.
  [[nodiscard]] Sizes along_axes(int64_t WindowAxis::* field, Sizes leading = {}) const {
    for (size_t axis = is_volume ? 0 : 1; axis < windows.size(); ++axis) {
      leading.push_back(windows[axis].*field);
    }
    return leading;
  }

  [[nodiscard]] Sizes sizes(Part part) const {
    if (part == weight) {
      return along_axes(&WindowAxis::kernel,
                        groups == 1 ? Sizes{out, in} : Sizes{groups, out / groups, in / groups});
    }
    return part == image ? along_axes(&WindowAxis::size, {batch, in})
                         : along_axes(&WindowAxis::count, {batch, out});
  }

  /// How the caller's tensor lies in memory.
  [[nodiscard]] Descriptor given(Part part) const {
    using enum dnnl::memory::format_tag;
    // By the number of dimensions, from four on.
    constexpr std::array row_major = {abcd, abcde, abcdef};
    constexpr std::array second_last = {acdb, acdeb, undef};
    constexpr std::array third_last = {undef, abdec, abdefc};
    const bool is_last = part == weight ? is_weight_channels_last : is_channels_last;
    const bool has_groups = part == weight && groups > 1;
    const Sizes all = sizes(part);
    return {all, type,
            (!is_last     ? row_major
             : has_groups ? third_last
                          : second_last)[all.size() - 4]};
  }

  /// What oneDNN is asked for.
  [[nodiscard]] Descriptor offered(Part part) const {
    return is_channels_last && part != weight
               ? given(part)
               : Descriptor(sizes(part), type, dnnl::memory::format_tag::any);
  }

  [[nodiscard]] Descriptor bias() const {
    return has_bias ? Descriptor({out}, type, dnnl::memory::format_tag::a) : Descriptor();
  }

  /// Whether oneDNN may be asked. Its versions 2 and 3 both accept more than they compute rightly.
  [[nodiscard]] bool is_safe() const;

  /// The best implementation, which may be empty.
  [[nodiscard]] dnnl::primitive_desc choose() const;

  Part result;
  DataType type;
  int64_t batch;
  int64_t in;
  int64_t out;
  int64_t groups;
  Windows windows;
  bool is_volume;
  bool is_channels_last;
  bool is_weight_channels_last;
  bool has_bias;
  int threads;
};

}  // namespace strata::cpu::onednn

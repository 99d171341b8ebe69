#pragma once

#include <algorithm>

#include "layers/layer_loops.h"
#include "support/geometry.h"

namespace strata::cpu {

/// Where each panel lies among packed weights, and which output channels it has.
class Panels {
 public:
  struct Panel {
    int64_t group;
    /// Its first channel among those of all groups, and how many it has.
    int64_t column;
    int64_t columns;
    /// With the channels that fill it up.
    int64_t width;
    int64_t offset;
  };

  Panels(int64_t channels, int64_t groups, int64_t terms)
      : channels_(channels / groups),
        filled_(divide_up(channels_, channel_unit) * channel_unit),
        per_group_(divide_up(channels_, width_)),
        count_(groups * per_group_),
        terms_(terms) {}

  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] int64_t terms() const { return terms_; }

  [[nodiscard]] Panel operator[](int64_t index) const {
    const int64_t group = index / per_group_;
    const int64_t first = index % per_group_ * width_;
    return {group, (group * channels_) + first, std::min(width_, channels_ - first),
            std::min(width_, filled_ - first), ((group * filled_) + first) * terms_};
  }

 private:
  int64_t width_ = layer_loops().panel_width;
  int64_t channels_;
  int64_t filled_;
  int64_t per_group_;
  int64_t count_;
  int64_t terms_;
};

/// Has `tile`, which is number `index` of `tiles` on one stretch of a panel, fetch its share of the
/// weights that follow the stretch. They would otherwise come from memory while nothing else runs.
inline void fetch_ahead(LayerTile& tile, int64_t terms, int64_t index, int64_t tiles) {
  constexpr int64_t line = 64;
  const int64_t row_bytes = tile.width * int64_t{sizeof(float)};
  const int64_t step = tiles >= 16 ? line / 4 : tiles >= 8 ? line / 2 : line;
  const bool has_share = index * step < row_bytes;
  tile.upcoming =
      tile.panel + (has_share ? terms * (tile.width + (index * step / int64_t{sizeof(float)})) : 0);
  tile.fetch_step = has_share ? step : 0;
}

/// How many threads are worth their start for a layer of `multiplications`, in `items` of work.
[[nodiscard]] int64_t threads_for_layer(double multiplications, int64_t items);

[[nodiscard]] detail::TaskPtr make_winograd_layer(const detail::LayerShape& shape,
                                                  const detail::Epilogue& epilogue);
[[nodiscard]] detail::TaskPtr make_row_layer(const detail::LayerShape& shape,
                                             const detail::Epilogue& epilogue);

}  // namespace strata::cpu

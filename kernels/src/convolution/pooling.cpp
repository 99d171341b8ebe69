#include "convolution/pooling.h"

#include <limits>
#include <type_traits>

#include "convolution/channel_blocks.h"
#include "convolution/pooling_plan.h"
#include "support/staging.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "convolution/pooling.cpp"
#include "simd/simd.h"
// Then the headers that are compiled for each target.
#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::ChannelBlock;
using cpu::PoolingPlan;
using cpu::WindowSpan;

struct Window {
  template <class Visit>
  HWY_INLINE void for_each_position(const Visit& visit) const {
    for (int64_t i = 0; i < z.count; ++i) {
      for (int64_t j = 0; j < y.count; ++j) {
        const int64_t row = start() + (i * z.step) + (j * y.step);
        for (int64_t k = 0; k < x.count; ++k) {
          visit(row + (k * x.step));
        }
      }
    }
  }

  [[nodiscard]] int64_t start() const { return z.start + y.start + x.start; }
  [[nodiscard]] bool is_empty() const { return z.count == 0 || y.count == 0 || x.count == 0; }
  [[nodiscard]] int64_t divisor(const PoolingPlan& plan) const {
    return plan.divisor.value_or(z.weight * y.weight * x.weight);
  }

  WindowSpan z;
  WindowSpan y;
  WindowSpan x;
};

/// Calls `visit(d, window, channel, pooled)` for each window and each vector of channels, where
/// `pooled` is the offset of their result. Integers go one at a time, as no vector divides them.
template <class T, class Visit>
HWY_INLINE void for_each_window(const PoolingPlan& plan, const ChannelBlock& block,
                                const Visit& visit) {
  using One = hn::CappedTag<T, 1>;
  using Many = std::conditional_t<std::is_integral_v<T>, One, hn::ScalableTag<T>>;
  const int64_t channels = block.channels;
  int64_t pooled = 0;
  for (const WindowSpan& z : plan.spans[0]) {
    for (const WindowSpan& y : plan.spans[1]) {
      for (const WindowSpan& x : plan.spans[2]) {
        const Window window{z, y, x};
        int64_t channel = 0;
        for (; channel + vec::lanes<Many> <= channels; channel += vec::lanes<Many>) {
          visit(Many(), window, channel, pooled + channel);
        }
        for (; channel < channels; ++channel) {
          visit(One(), window, channel, pooled + channel);
        }
        pooled += block.pitch;
      }
    }
  }
}

template <class D>
HWY_INLINE hn::Vec<D> divided(D d, hn::Vec<D> sum, int64_t divisor) {
  using T = hn::TFromD<D>;
  if constexpr (std::is_floating_point_v<T>) {
    return sum / hn::Set(d, static_cast<T>(divisor));
  } else {
    // The lowest integer over -1 would trap.
    return divisor == -1 ? hn::Zero(d) - sum : hn::Set(d, hn::GetLane(sum) / divisor);
  }
}

template <class V>
HWY_INLINE auto is_nan(V v) {
  if constexpr (std::is_floating_point_v<vec::Lane<V>>) {
    return hn::IsNaN(v);
  } else {
    return vec::differs(v, v);
  }
}

template <class T>
T lowest(DType dtype) {
  if constexpr (std::is_floating_point_v<T>) {
    return -std::numeric_limits<T>::infinity();
  } else {
    return dtype == DType::uint8 ? 0 : INT64_MIN >> (64 - (8 * element_size(dtype)));
  }
}

template <class T>
void take_maxima_as(const PoolingPlan& plan, const ChannelBlock& block) {
  using Index = hwy::MakeSigned<T>;
  const T* const image = block.data<T>(0);
  T* const maxima = block.data<T>(1);
  auto* const indices = block.data<int64_t>(2);
  const int64_t pitch = block.pitch;
  const int64_t ahead = 8 * pitch;  // A few windows on.
  const T least = lowest<T>(plan.result_dtype);
  for_each_window<T>(
      plan, block,
      [&]<class D>(D d, const Window& window, int64_t channel, int64_t pooled) HWY_ATTR {
        const hn::RebindToSigned<D> di;
        auto best = hn::Set(d, least);
        auto where = hn::Set(di, static_cast<Index>(window.is_empty() ? -1 : window.start()));
        window.for_each_position([&](int64_t position) HWY_ATTR {
          const T* const from = image + (position * pitch) + channel;
          __builtin_prefetch(from + ahead);
          const auto value = hn::LoadU(d, from);
          const auto wins = hn::Or(best < value, is_nan(value));
          best = hn::IfThenElse(wins, value, best);
          where = hn::IfThenElse(hn::RebindMask(di, wins),
                                 hn::Set(di, static_cast<Index>(position)), where);
        });
        hn::StoreU(best, d, maxima + pooled);
        std::array<Index, vec::lanes<D>> narrow;
        hn::StoreU(where, di, narrow.data());
        std::ranges::copy(narrow, indices + pooled);
      });
}

template <class T>
void take_means_as(const PoolingPlan& plan, const ChannelBlock& block) {
  const T* const image = block.data<T>(0);
  T* const means = block.data<T>(1);
  const int64_t pitch = block.pitch;
  for_each_window<T>(plan, block,
                     [&](auto d, const Window& window, int64_t channel, int64_t pooled) HWY_ATTR {
                       auto sum = hn::Zero(d);
                       window.for_each_position([&](int64_t position) HWY_ATTR {
                         sum += hn::LoadU(d, image + (position * pitch) + channel);
                       });
                       hn::StoreU(divided(d, sum, window.divisor(plan)), d, means + pooled);
                     });
}

template <class T>
void spread_means_as(const PoolingPlan& plan, const ChannelBlock& block) {
  const T* const means = block.data<T>(0);
  T* const image = block.data<T>(1);
  const int64_t pitch = block.pitch;
  block.clear<T>(1, plan.image_positions);
  for_each_window<T>(
      plan, block, [&](auto d, const Window& window, int64_t channel, int64_t pooled) HWY_ATTR {
        const auto share = divided(d, hn::LoadU(d, means + pooled), window.divisor(plan));
        window.for_each_position([&](int64_t position) HWY_ATTR {
          T* const total = image + (position * pitch) + channel;
          hn::StoreU(hn::LoadU(d, total) + share, d, total);
        });
      });
}

void take_maxima(const PoolingPlan& plan, const ChannelBlock& block) {
  cpu::visit_accumulator(plan.dtype,
                         [&]<class T>(std::type_identity<T>) { take_maxima_as<T>(plan, block); });
}

void take_means(const PoolingPlan& plan, const ChannelBlock& block) {
  cpu::visit_accumulator(plan.dtype,
                         [&]<class T>(std::type_identity<T>) { take_means_as<T>(plan, block); });
}

void spread_means(const PoolingPlan& plan, const ChannelBlock& block) {
  cpu::visit_accumulator(plan.dtype,
                         [&]<class T>(std::type_identity<T>) { spread_means_as<T>(plan, block); });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(take_maxima);
HWY_EXPORT(take_means);
HWY_EXPORT(spread_means);

namespace cpu {
namespace {

Blocking blocking_of(const Staging& staging,
                     Blocking if_contiguous = Blocking::interleaved_planes) {
  return staging.layout == MemoryFormat::contiguous ? if_contiguous : Blocking::channels_last;
}

/// Runs the loop of an average, in either direction. `images` is `from` or `to`.
template <class Loop>
void average(const Pooling& pooling, const Tensor& images, const Tensor& from, const Tensor& to,
             const Loop& loop) {
  if (from.numel() == 0 || to.numel() == 0) {
    zero_(to);
    return;
  }
  // A window's sum is one chain of additions, which drifts in float32 if it is long.
  constexpr int64_t longest_in_float32 = 4096;
  const bool is_long = is_floating(to.dtype()) &&
                       images.numel() / std::min(from.numel(), to.numel()) > longest_in_float32;
  const Staging staging{is_long ? DType::float64 : accumulation_dtype(to.dtype()),
                        suggest_memory_format(images.spec(), pooling.rank)};
  const Tensor source = staging.input(from);
  const PoolingPlan plan = make_plan(pooling, staging.dtype, to.dtype());
  staging.output(to, [&](const Tensor& target) {
    for_each_channel_block(blocking_of(staging), pooling.rank, {source}, {target},
                           [&](const ChannelBlock& block) { loop(plan, block); });
  });
}

template <class T>
void scatter(const ChannelBlock& block, int64_t windows, int64_t positions) {
  const T* const grad = block.data<T>(0);
  const auto* const indices = block.data<int64_t>(1);
  T* const image = block.data<T>(2);
  block.clear<T>(2, positions);
  for (int64_t row = 0; row < windows * block.pitch; row += block.pitch) {
    for (int64_t channel = 0; channel < block.channels; ++channel) {
      const int64_t index = indices[row + channel];
      if (index >= 0 && index < positions) [[likely]] {
        image[(index * block.pitch) + channel] += grad[row + channel];
      } else if (index != -1) {
        throw IndexError("argument 'indices' holds {}, but an image has only {} positions", index,
                         positions);
      }
    }
  }
}

int64_t count_positions(const Tensor& images, int64_t rank) {
  return numel({images.sym_sizes().end() - rank, images.sym_sizes().end()}).guard();
}

}  // namespace

void max_pool(const Pooling& pooling, const Tensor& images, const Tensor& out,
              const Tensor& indices) {
  if (out.numel() == 0) {
    return;
  }
  // The loop holds an index in as many bits as a value.
  const bool is_vast =
      is_floating(out.dtype()) && count_positions(images, pooling.rank) > INT32_MAX;
  const Staging staging{is_vast ? DType::float64 : accumulation_dtype(out.dtype()),
                        suggest_memory_format(images.spec(), pooling.rank)};
  const Tensor source = staging.input(images);
  const PoolingPlan plan = make_plan(pooling, staging.dtype, out.dtype());
  staging.output(out, [&](const Tensor& target) {
    for_each_channel_block(
        blocking_of(staging), pooling.rank, {source}, {target, indices},
        [&](const ChannelBlock& block) { HWY_DYNAMIC_DISPATCH(take_maxima)(plan, block); });
  });
}

void max_pool_backward(int64_t rank, const Tensor& grad, const Tensor& indices, const Tensor& out) {
  if (out.numel() == 0) {
    return;
  }
  const Staging staging{accumulation_dtype(out.dtype()), suggest_memory_format(out.spec(), rank)};
  const int64_t windows = count_positions(grad, rank);
  const int64_t positions = count_positions(out, rank);
  staging.output(out, [&](const Tensor& target) {
    visit_floating_accumulator(staging.dtype, [&]<class T>(std::type_identity<T>) {
      for_each_channel_block(
          blocking_of(staging, Blocking::planes), rank,
          {staging.input(grad), Staging{DType::int64, staging.layout}.input(indices)}, {target},
          [&](const ChannelBlock& block) { scatter<T>(block, windows, positions); });
    });
  });
}

void average_pool(const Pooling& pooling, const Tensor& images, const Tensor& out) {
  average(pooling, images, images, out, HWY_DYNAMIC_DISPATCH(take_means));
}

void average_pool_backward(const Pooling& pooling, const Tensor& grad, const Tensor& out) {
  average(pooling, out, grad, out, HWY_DYNAMIC_DISPATCH(spread_means));
}

}  // namespace cpu
}  // namespace strata
#endif

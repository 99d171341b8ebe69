#pragma once

#include <strata/core/detail/mutex.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

// Making, keeping and running oneDNN's primitives. All that differs between its versions is here.
namespace strata::cpu::onednn {

using DataType = dnnl::memory::data_type;
using Descriptor = dnnl::memory::desc;

[[nodiscard]] const dnnl::engine& engine();

/// Each run brings its own scratchpad, so that threads can share a primitive.
[[nodiscard]] dnnl::primitive_attr attributes();

/// Without the instructions oneDNN emulates them, at a third of the speed of float32.
[[nodiscard]] bool has_bfloat16_instructions();

/// A primitive counts on the threads that it was made for, which a nested region does not get.
[[nodiscard]] bool can_run_primitives();

[[nodiscard]] dnnl::memory wrap(const Descriptor& layout, const void* data);

inline constexpr bool allow_empty = true;

/// The best implementation of the operation that `description` gives, which applies `after` to its
/// result. Empty if there is none.
template <class Kind, class... Args>
[[nodiscard]] typename Kind::primitive_desc choose_followed_by(const dnnl::post_ops& after,
                                                               const Args&... description) {
  dnnl::primitive_attr wanted = attributes();
  wanted.set_post_ops(after);
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), description..., wanted, allow_empty};
#else
  return {typename Kind::desc(description...), wanted, engine(), allow_empty};
#endif
}

template <class Kind, class... Args>
[[nodiscard]] typename Kind::primitive_desc choose(const Args&... description) {
  return choose_followed_by<Kind>({}, description...);
}

/// The same for a backward pass.
template <class Kind, class Forward, class... Args>
[[nodiscard]] typename Kind::primitive_desc choose_backward(const Forward& forward,
                                                            const Args&... description) {
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), description..., forward, attributes(), allow_empty};
#else
  return {typename Kind::desc(description...), attributes(), engine(), forward, allow_empty};
#endif
}

inline void append_function(dnnl::post_ops& after, dnnl::algorithm function, float alpha = 0,
                            float beta = 0) {
#if DNNL_VERSION_MAJOR >= 3
  after.append_eltwise(function, alpha, beta);
#else
  after.append_eltwise(1, function, alpha, beta);
#endif
}

/// The "brgconv" kernels of oneDNN 2 lose track of wide padding.
inline constexpr bool has_sound_padding = DNNL_VERSION_MAJOR >= 3;

/// On AVX-512 the exact gelu of oneDNN 3 turns infinity into NaN.
inline constexpr bool has_sound_gelu = DNNL_VERSION_MAJOR < 3;

/// Whether there is a choice, other than the reference implementation, which is a scalar loop.
[[nodiscard]] bool is_fast(const dnnl::primitive_desc_base& choice);

class Primitive {
 public:
  using Arguments = std::unordered_map<int, dnnl::memory>;

  explicit Primitive(const dnnl::primitive_desc_base& choice)
      : scratchpad_(choice.scratchpad_desc()), primitive_(choice.get()) {}

  void run(Arguments arguments) const;

 private:
  Descriptor scratchpad_;
  dnnl::primitive primitive_;
};

/// `Plan(key)`, which is made anew only if it is not among those that were used last.
template <class Plan, class Key>
[[nodiscard]] std::shared_ptr<const Plan> cached(const Key& key) {
  constexpr size_t capacity = 256;
  struct Entry {
    std::shared_ptr<const Plan> plan;
    uint64_t last_use = 0;
  };
  struct Cache {
    detail::Mutex mutex;
    std::map<Key, Entry> entries;
    uint64_t clock = 0;
  };
  // Never destroyed, so that it serves static destructors too.
  static auto* const cache = new Cache;

  const std::scoped_lock lock(cache->mutex);
  auto& entries = cache->entries;
  auto found = entries.find(key);
  if (found == entries.end()) {
    if (entries.size() == capacity) {
      entries.erase(std::ranges::min_element(
          entries, {}, [](const auto& entry) { return entry.second.last_use; }));
    }
    found = entries.emplace(key, Entry{std::make_shared<const Plan>(key)}).first;
  }
  found->second.last_use = ++cache->clock;
  return found->second.plan;
}

}  // namespace strata::cpu::onednn

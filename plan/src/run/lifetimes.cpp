#include "run/lifetimes.h"

#include <strata/core/allocator.h>

#include <algorithm>
#include <map>
#include <set>

#include "ir/uses.h"

// Weak, so that a build without the sanitizer needs neither its header nor its library.
[[gnu::weak, gnu::visibility("default")]] void asan_poison(
    const volatile void* begin, size_t bytes) asm("__asan_poison_memory_region");
[[gnu::weak, gnu::visibility("default")]] void asan_unpoison(
    const volatile void* begin, size_t bytes) asm("__asan_unpoison_memory_region");

namespace strata::planning {
namespace {

/// Hands out the smallest gap that fits, which is often what the last step has freed.
class BestFit {
 public:
  int64_t take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(offset, size);
      if (size > bytes) {
        insert(offset + bytes, size - bytes);
      }
      return offset;
    }
    int64_t offset = end_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == end_) {
      offset = gaps_.rbegin()->first;
      remove(offset, end_ - offset);
    }
    end_ = offset + bytes;
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
      const int64_t size = next->second;
      remove(offset + bytes, size);
      bytes += size;
    }
    if (const auto next = gaps_.lower_bound(offset); next != gaps_.begin()) {
      if (const auto [start, size] = *std::prev(next); start + size == offset) {
        remove(start, size);
        offset = start;
        bytes += size;
      }
    }
    insert(offset, bytes);
  }

  [[nodiscard]] int64_t end() const { return end_; }

 private:
  void insert(int64_t offset, int64_t bytes) {
    gaps_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  void remove(int64_t offset, int64_t bytes) {
    gaps_.erase(offset);
    by_size_.erase({bytes, offset});
  }

  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

bool is_written_only_boxed(const Uses::OfBuffer& uses) {
  return std::cmp_equal(
      std::ranges::count_if(
          uses.all, [](const Uses::Use& use) { return use.is_write && use.step->is<Boxed>(); }),
      uses.writes.size());
}

}  // namespace

void set_touchable(const std::byte* begin, int64_t bytes, bool is_touchable) {
  if (guards_arena) {
    (is_touchable ? asan_unpoison : asan_poison)(begin, static_cast<size_t>(bytes));
  }
}

Lifetimes::Lifetimes(Program& program, std::span<const BufferId> tangents) {
  const Uses uses(program);
  born.resize(program.steps.back().end + 1);
  dying.resize(born.size());
  const std::set<BufferId> late(tangents.begin(), tangents.end());
  for (BufferId id = 0; id < program.buffers.size(); ++id) {
    const Buffer& buffer = program.buffers[id];
    const Uses::OfBuffer& own = uses[program.memory_of(id)];
    const bool is_operand = buffer.kind == Buffer::Kind::operand;
    if (buffer.is_shared() && (is_operand || own.is_used())) {
      shared.push_back(id);
    }
    if (!own.is_used() || buffer.kind == Buffer::Kind::constant) {
      continue;
    }
    const size_t first = is_operand ? 0 : own.touches[0];
    const bool crosses = !late.contains(id) && uses.is_cut(first, own.last - 1);
    if (crosses) {
      (buffer.is_private() ? residuals : kept).push_back(id);
    }
    if (is_operand && !own.writes.empty() && !is_written_only_boxed(own)) {
      written.push_back(id);
    }
    if (!is_operand && !(crosses && buffer.is_private())) {
      if (buffer.kind == Buffer::Kind::temporary) {
        born[first].push_back(id);
      }
      dying[own.last].push_back(id);
    }
  }
  for_each_step(program.steps, [&](Block& /*block*/, Block::iterator step) {
    learns_symbols = learns_symbols ||
                     (step->is<Boxed>() && !step->as<Boxed>()->node->defined_symbols().empty());
  });
}

ArenaLayout::ArenaLayout(const Program& program, const Lifetimes& lifetimes,
                         std::span<const int64_t> bytes) {
  const auto room_for = [&](BufferId buffer) {
    constexpr auto line = static_cast<int64_t>(storage_alignment);
    return ((std::max<int64_t>(bytes[buffer], 1) + line - 1) / line * line) +
           (guards_arena ? line : 0);
  };
  for (const BufferId buffer : lifetimes.residuals) {
    in_residuals.emplace_back(buffer,
                              std::exchange(residual_bytes, residual_bytes + room_for(buffer)));
  }
  BestFit arena;
  std::vector<int64_t> offsets(bytes.size());
  for (size_t position = 0; position < lifetimes.born.size(); ++position) {
    for (const BufferId buffer : lifetimes.born[position]) {
      if (program.buffers[buffer].is_private()) {
        in_arena.emplace_back(buffer, offsets[buffer] = arena.take(room_for(buffer)));
      }
    }
    for (const BufferId buffer : lifetimes.dying[position]) {
      if (program.buffers[buffer].is_private()) {
        arena.give_back(offsets[buffer], room_for(buffer));
      }
    }
  }
  arena_bytes = arena.end();
}

}  // namespace strata::planning

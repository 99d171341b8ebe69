#include "guarded_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <map>
#include <memory_resource>
#include <mutex>
#include <new>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

namespace strata::opchecking {
namespace {

const auto page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));

/// Mappings above this size are not kept for reuse.
constexpr size_t most_pooled_bytes = size_t{4} << 20;

size_t round_up(size_t bytes, size_t step) { return (bytes + step - 1) / step * step; }

/// A mapping: a guard zone, the pages that hold one buffer, and another guard zone.
struct Block {
  [[nodiscard]] std::byte* pages() const { return start + guard_bytes; }
  [[nodiscard]] size_t mapped_bytes() const { return room + (2 * guard_bytes); }

  /// Null if there is no mapping. A signal handler reads the rest once it has seen this.
  std::atomic<std::byte*> start = nullptr;
  size_t guard_bytes = 0;
  size_t room = 0;
  std::byte* buffer = nullptr;
  size_t bytes = 0;
  /// Of the bytes around the buffer, if they hold any.
  std::optional<uint8_t> poison;
  bool is_freed = false;
  bool is_recent = false;
  std::atomic<bool> was_opened = false;
};

/// The first byte in [begin, end) that is not `poison`, or `end`.
std::byte* first_unpoisoned(std::byte* begin, std::byte* end, uint8_t poison) {
  const bool is_intact = begin == end || (*begin == std::byte{poison} &&
                                          std::memcmp(begin, begin + 1, end - begin - 1) == 0);
  return is_intact ? end : std::find_if(begin, end, [&](auto b) { return b != std::byte{poison}; });
}

class GuardedAllocator final : public DeviceAllocator {
 public:
  void* allocate(size_t bytes, Device /*device*/) override {
    const std::scoped_lock lock(mutex_);
    if (unmapped_.empty() && used_ == blocks_.size()) {
      return ::operator new(bytes, alignment, std::nothrow);
    }
    Block* const block = bytes < size_t{1} << 40 ? take_block(bytes) : nullptr;
    if (block == nullptr) {
      return nullptr;
    }
    const size_t padded = round_up(bytes, settings_.fit == Fit::exact_end ? 1 : storage_alignment);
    block->buffer = block->pages() + (settings_.fit == Fit::start ? 0 : block->room - padded);
    block->bytes = bytes;
    block->is_freed = false;
    block->poison = settings_.fit == Fit::sparse ? std::nullopt : std::optional(settings_.poison);
    if (block->poison) {
      std::memset(block->pages(), *block->poison, block->room);
    }
    live_.emplace(block->buffer, block);
    if (!std::exchange(block->is_recent, true)) {
      recent_.push_back(block);
    }
    return block->buffer;
  }

  void free(void* buffer, size_t /*bytes*/, Device /*device*/) noexcept override {
    const std::scoped_lock lock(mutex_);
    const auto found = live_.extract(buffer);
    if (!found) {
      ::operator delete(buffer, alignment);
      return;
    }
    Block& block = *found.mapped();
    check_surroundings(block);
    block.is_freed = true;
    if (settings_.quarantines && block.room <= most_pooled_bytes &&
        quarantined_.size() < most_quarantined) {
      mprotect(block.pages(), block.room, PROT_NONE);
      quarantined_.push_back(&block);
    } else {
      recycle(block);
    }
  }

  void copy(void* to, const void* from, size_t bytes, Device /*device*/) override {
    std::memcpy(to, from, bytes);
  }

  void configure(const MemorySettings& settings) {
    const std::scoped_lock lock(mutex_);
    settings_ = settings;
    for (Block* const block : quarantined_) {
      mprotect(block->pages(), block->room, PROT_READ | PROT_WRITE);
      recycle(*block);
    }
    quarantined_.clear();
  }

  std::optional<MemoryFault> take_fault() {
    const std::scoped_lock lock(mutex_);
    // Older buffers are no part of the call that has just been made.
    for (Block* const block : recent_) {
      if (std::exchange(block->is_recent, false) && !block->is_freed) {
        check_surroundings(*block);
      }
    }
    recent_.clear();
    if (!has_fault_) {
      return std::nullopt;
    }
    const MemoryFault fault = fault_;
    has_fault_ = false;
    return fault;
  }

  void trim() {
    const std::scoped_lock lock(mutex_);
    for (auto& [room, blocks] : pool_) {
      std::ranges::for_each(blocks, [&](Block* block) { unmap(*block); });
      blocks.clear();
    }
  }

  /// It takes no lock, as the thread that holds it may be the one that faults.
  bool absorb(const std::byte* address, bool is_write) noexcept {
    for (Block& block : std::span(blocks_).first(used_)) {
      std::byte* const start = block.start;
      if (start == nullptr || address < start + page_bytes ||
          address >= start + block.mapped_bytes() - page_bytes) {
        continue;
      }
      note(block, address, is_write);
      block.was_opened = true;
      // A wild index may touch few pages of a zone too large to be promised as a whole.
      std::byte* const page = start + ((address - start) / page_bytes * page_bytes);
      const auto left = static_cast<size_t>(start + block.mapped_bytes() - page_bytes - page);
      return ++opened_ < most_opened &&
             mprotect(page, std::min(left, 16 * page_bytes), PROT_READ | PROT_WRITE) == 0;
    }
    return false;
  }

 private:
  static constexpr std::align_val_t alignment{storage_alignment};
  static constexpr size_t most_quarantined = 256;
  static constexpr size_t most_opened = 1024;

  Block* take_block(size_t bytes) {
    const size_t room = round_up(bytes, page_bytes);
    if (const auto kept = pool_.find(room); kept != pool_.end() && !kept->second.empty()) {
      Block* const block = kept->second.back();
      kept->second.pop_back();
      return block;
    }
    // An index that has wrapped around lands as far before the buffer as that is long.
    const size_t guard_bytes = std::max(2 * room, 64 * page_bytes);
    const int lazily = settings_.fit == Fit::sparse ? MAP_NORESERVE : 0;
    void* const start = mmap(nullptr, room + (2 * guard_bytes), PROT_NONE,
                             MAP_PRIVATE | MAP_ANONYMOUS | lazily, -1, 0);
    if (start == MAP_FAILED) {
      return nullptr;
    }
    if (unmapped_.empty()) {
      unmapped_.push_back(&blocks_.at(used_++));
    }
    Block& block = *unmapped_.back();
    unmapped_.pop_back();
    block.guard_bytes = guard_bytes;
    block.room = room;
    block.was_opened = false;
    block.is_freed = true;
    block.start = static_cast<std::byte*>(start);
    if (mprotect(block.pages(), room, PROT_READ | PROT_WRITE) != 0) {
      unmap(block);
      return nullptr;
    }
    if (room > most_pooled_bytes) {
      madvise(block.pages(), room, lazily != 0 ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    }
    return &block;
  }

  void recycle(Block& block) {
    if (block.was_opened || block.room > most_pooled_bytes) {
      unmap(block);
    } else {
      pool_[block.room].push_back(&block);
    }
  }

  void unmap(Block& block) {
    munmap(block.start.exchange(nullptr), block.mapped_bytes());
    unmapped_.push_back(&block);
  }

  /// The rest of a buffer's pages cannot be closed, so a write there shows only as lost poison.
  void check_surroundings(const Block& block) {
    if (!block.poison) {
      return;
    }
    for (const auto& [begin, end] :
         {std::pair(block.buffer + block.bytes, block.pages() + block.room),
          std::pair(block.pages(), block.buffer)}) {
      if (std::byte* const written = first_unpoisoned(begin, end, *block.poison); written != end) {
        note(block, written, true);
        std::memset(begin, *block.poison, end - begin);
      }
    }
  }

  void note(const Block& block, const std::byte* address, bool is_write) noexcept {
    if (!has_fault_.exchange(true)) {
      opened_ = 0;
      fault_ = {.buffer = block.buffer,
                .bytes = static_cast<int64_t>(block.bytes),
                .offset = address - block.buffer,
                .is_write = is_write,
                .was_freed = block.is_freed};
    }
  }

  std::mutex mutex_;
  MemorySettings settings_;
  /// Each takes up to three of the 65,530 mappings that Linux allows. Further buffers go unguarded.
  std::array<Block, 8192> blocks_;
  std::atomic<size_t> used_ = 0;
  // The lists keep clear of the heap that kernels overrun, so that no crash comes with the lock
  // held.
  std::array<std::byte, size_t{4} << 20> arena_;
  std::pmr::monotonic_buffer_resource from_arena_{arena_.data(), arena_.size()};
  std::pmr::unsynchronized_pool_resource lists_{&from_arena_};
  std::pmr::vector<Block*> unmapped_{&lists_};
  std::pmr::map<size_t, std::pmr::vector<Block*>> pool_{&lists_};
  std::pmr::vector<Block*> quarantined_{&lists_};
  /// Those that have been given out since `take_fault`.
  std::pmr::vector<Block*> recent_{&lists_};
  std::pmr::unordered_map<const void*, Block*> live_{&lists_};
  std::atomic<bool> has_fault_ = false;
  MemoryFault fault_;
  std::atomic<size_t> opened_ = 0;
};

const std::shared_ptr<GuardedAllocator>& the_allocator() {
  // Never destroyed: a kernel may keep a tensor in a static variable.
  static const auto& allocator = *new auto(std::make_shared_for_overwrite<GuardedAllocator>());
  return allocator;
}

}  // namespace

std::shared_ptr<DeviceAllocator> guarded_allocator() { return the_allocator(); }

void set_memory_settings(const MemorySettings& settings) { the_allocator()->configure(settings); }

std::optional<MemoryFault> take_memory_fault() { return the_allocator()->take_fault(); }

void trim_guarded_memory() { the_allocator()->trim(); }

bool absorb_fault(const void* address, bool is_write) noexcept {
  return the_allocator()->absorb(static_cast<const std::byte*>(address), is_write);
}

}  // namespace strata::opchecking

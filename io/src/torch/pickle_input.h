#pragma once

#include <strata/core/error.h>

#include <algorithm>

#include "input_file.h"
#include "torch/pickled_value.h"

namespace strata::detail::pickle {

/// The bytes of a pickle, taken from first to last. What it gives lives as long as the heap.
class PickleInput {
 public:
  explicit PickleInput(std::string_view bytes) : rest_(bytes), end_(std::ssize(bytes)) {}

  /// A pickle does not state its length and gigabytes may follow it, so this reads as it goes.
  PickleInput(const InputFile& file, int64_t offset, Heap& heap)
      : end_(offset), file_(&file), heap_(&heap) {}

  [[nodiscard]] int64_t position() const { return end_ - std::ssize(rest_); }

  std::string_view bytes(uint64_t count) {
    if (count > rest_.size()) {
      look_ahead(count);
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t number(uint64_t width) { return little_endian(bytes(width)); }
  std::string_view counted(uint64_t width) { return bytes(number(width)); }

  std::string_view line() {
    if (rest_.find('\n') == std::string_view::npos) {
      look_ahead(rest_.size() + 1);
    }
    const std::string_view text = bytes(rest_.find('\n'));
    bytes(1);
    return text;
  }

 private:
  void look_ahead(uint64_t count) {
    constexpr uint64_t spare = uint64_t{1} << 16;
    const int64_t start = position();
    const uint64_t left = file_ != nullptr ? file_->size() - start : 0;
    if (count > left) {
      throw IoError("the pickle is truncated");
    }
    std::string window(std::min(count + spare, left), '\0');
    end_ = start + file_->peek(start, std::as_writable_bytes(std::span(window)));
    rest_ = heap_->keep(std::move(window));
  }

  std::string_view rest_;
  int64_t end_;
  const InputFile* file_ = nullptr;
  Heap* heap_ = nullptr;
};

}  // namespace strata::detail::pickle

#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

namespace strata {

/// A vector that keeps its first `N` elements inline, so that shapes and argument lists of the
/// usual lengths never touch the heap. The interface is that of `std::vector`.
template <class T, size_t N>
class SmallVector {
  static_assert(N > 0 && std::is_nothrow_move_constructible_v<T>);

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;
  using size_type = size_t;

  static constexpr size_t inline_capacity = N;

  SmallVector() noexcept {
    // Copies move the whole inline buffer, and this tells the compiler not to warn of that. It then
    // forgets the other members too, so they are set after it.
    asm("" : "=m"(inline_));
    become_empty();
  }
  explicit SmallVector(size_t count) : SmallVector() { resize(count); }
  SmallVector(size_t count, const T& value) : SmallVector() { resize(count, value); }
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}

  template <std::forward_iterator Iterator>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): iterators go by value.
  SmallVector(Iterator first, Iterator last) : SmallVector() {
    reserve(static_cast<size_t>(std::distance(first, last)));
    for (; first != last; ++first) {
      new (static_cast<void*>(end())) T(*first);
      ++size_;
    }
  }

  /// Copies any container whose elements convert to `T`, such as a `std::vector` or a span.
  template <class Range>
    requires(!std::same_as<Range, SmallVector> && !std::same_as<Range, T> &&
             std::convertible_to<const typename Range::value_type&, T> &&
             requires(const Range& range) { range.begin() != range.end(); })
  SmallVector(const Range& range)  // NOLINT(google-explicit-constructor)
      : SmallVector(range.begin(), range.end()) {}

  SmallVector(const SmallVector& other) : SmallVector() { copy_from(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      copy_from(other);
    }
    return *this;
  }

  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      clear();
      free_buffer();
      take(other);
    }
    return *this;
  }

  ~SmallVector() {
    std::destroy(begin(), end());
    free_buffer();
  }

  [[nodiscard]] size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] bool is_inline() const noexcept { return capacity_ == N; }
  [[nodiscard]] T* data() noexcept { return data_; }
  [[nodiscard]] const T* data() const noexcept { return data_; }
  [[nodiscard]] T* begin() noexcept { return data_; }
  [[nodiscard]] const T* begin() const noexcept { return data_; }
  [[nodiscard]] T* end() noexcept { return data_ + size_; }
  [[nodiscard]] const T* end() const noexcept { return data_ + size_; }
  [[nodiscard]] T& front() noexcept { return data_[0]; }
  [[nodiscard]] const T& front() const noexcept { return data_[0]; }
  [[nodiscard]] T& back() noexcept { return data_[size_ - 1]; }
  [[nodiscard]] const T& back() const noexcept { return data_[size_ - 1]; }
  [[nodiscard]] T& operator[](std::integral auto index) noexcept { return data_[index]; }
  [[nodiscard]] const T& operator[](std::integral auto index) const noexcept {
    return data_[index];
  }

  void reserve(size_t capacity) {
    if (capacity > capacity_) {
      grow(capacity);
    }
  }

  template <class... Args>
  T& emplace_back(Args&&... args) {
    if (size_ == capacity_) [[unlikely]] {
      return grow_and_emplace(std::forward<Args>(args)...);
    }
    T* const added = new (static_cast<void*>(end())) T(std::forward<Args>(args)...);
    ++size_;
    return *added;
  }

  void push_back(const T& value) { emplace_back(value); }
  void push_back(T&& value) { emplace_back(std::move(value)); }
  void pop_back() noexcept { data_[--size_].~T(); }

  T* insert(const T* position, T value) {
    const ptrdiff_t index = position - data_;
    push_back(std::move(value));
    for (T* slot = &back(); slot != data_ + index; --slot) {
      std::swap(slot[-1], slot[0]);
    }
    return data_ + index;
  }

  T* erase(const T* first, const T* last) {
    T* const gap = data_ + (first - data_);
    if (first != last) {  // Moving an element onto itself may empty it.
      truncate(static_cast<size_t>(std::move(gap + (last - first), end(), gap) - data_));
    }
    return gap;
  }

  T* erase(const T* position) { return erase(position, position + 1); }

  template <class... Fill>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): a copy, as it may be an element.
  void resize(size_t count, const Fill... value) {
    truncate(std::min(count, size()));
    while (size_ < count) {
      emplace_back(value...);
    }
  }

  /// Assigns a vector of at most `N` elements to one that is inline. A fixed length compiles to a
  /// few vector moves.
  void assign_short(const SmallVector& other) noexcept
    requires std::is_trivially_copyable_v<T>
  {
    std::memcpy(inline_, other.data_, sizeof(inline_));
    size_ = other.size_;
  }

  void clear() noexcept { truncate(0); }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                      [](const T& x, const T& y) { return static_cast<bool>(x == y); });
  }

 private:
  T* inline_data() noexcept { return reinterpret_cast<T*>(inline_); }

  // Expects `*this` to own nothing.
  void become_empty() noexcept {
    data_ = inline_data();
    size_ = 0;
    capacity_ = N;
  }

  void truncate(size_t count) noexcept {
    std::destroy(data_ + count, end());
    size_ = static_cast<uint32_t>(count);
  }

  void free_buffer() noexcept {
    if (!is_inline()) [[unlikely]] {
      std::allocator<T>().deallocate(data_, capacity_);
    }
  }

  // The rare paths are kept out of line, so that the usual ones are short enough to be inlined.

  template <class... Args>
  [[gnu::noinline]] T& grow_and_emplace(Args&&... args) {
    T value(std::forward<Args>(args)...);  // First, as the arguments may be elements.
    grow(size_ + size_t{1});
    new (static_cast<void*>(end())) T(std::move(value));
    return data_[size_++];
  }

  [[gnu::noinline]] void copy_each(const SmallVector& other) {
    reserve(other.size_);
    std::uninitialized_copy(other.begin(), other.end(), data_);
    size_ = other.size_;
  }

  [[gnu::noinline]] void grow(size_t at_least) {
    const size_t capacity = std::max(at_least, size_t{2} * capacity_);
    if (capacity > UINT32_MAX) {
      throw std::bad_array_new_length();
    }
    T* const buffer = std::allocator<T>().allocate(capacity);
    std::uninitialized_move(begin(), end(), buffer);
    std::destroy(begin(), end());
    free_buffer();
    data_ = buffer;
    capacity_ = static_cast<uint32_t>(capacity);
  }

  // Expects `*this` to be empty.
  void copy_from(const SmallVector& other) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      if (other.size_ <= N && is_inline()) [[likely]] {
        assign_short(other);
        return;
      }
    }
    copy_each(other);
  }

  // Expects `*this` to own nothing.
  void take(SmallVector& other) noexcept {
    if (!other.is_inline()) [[unlikely]] {
      data_ = other.data_;
      size_ = other.size_;
      capacity_ = other.capacity_;
      other.become_empty();
      return;
    }
    size_ = std::exchange(other.size_, 0);
    capacity_ = N;
    data_ = inline_data();
    if constexpr (std::is_trivially_copyable_v<T>) {
      std::memcpy(inline_, other.inline_, sizeof(inline_));
    } else {
      std::uninitialized_move_n(other.data_, size_, data_);
      std::destroy_n(other.data_, size_);
    }
  }

  T* data_ = inline_data();
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  alignas(T) std::byte inline_[N * sizeof(T)];  // NOLINT(modernize-avoid-c-arrays)
};

}  // namespace strata

#pragma GCC visibility pop

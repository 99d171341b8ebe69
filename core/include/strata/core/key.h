#pragma once

#include <strata/core/text.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata {

/// A stage that a call can pass through. Of the keys that apply to a call, the highest runs first.
/// The gaps are for `claim_key`. Only the order is fixed: do not store the numbers.
enum class Key : uint8_t {
  cpu = 0,
  fake = 16,
  schema_check = 17,
  proxy = 18,
  user = 19,
  autograd = 36,
  // The transforms share one stack, and nest in the order in which they were entered.
  functionalize = 37,
  jvp = 38,
  grad = 39,
  vmap = 40,
  composite = 44,
  pre_autograd = 61,
  autocast = 62,
};

inline constexpr size_t key_count = 64;

/// Where a claimed key stands in the order.
enum class KeyPlace : uint8_t {
  /// Where a call ends, above CPU and below Fake. It has a `Device` of its own.
  backend,
  /// Between User and Autograd: sees primitives, forward and backward. Suits wrapper tensors.
  below_autograd,
  /// Between Composite and PreAutograd: sees whole calls, and its own calls are differentiated.
  above_autograd,
};

/// Claims a key for the life of the process. Later keys stand above earlier ones of the same place.
/// Claiming a name again gives the same key. Throws ValueError if the name is taken in another
/// place, or if the place's slots (15 for backends, 16 otherwise) have run out.
[[nodiscard]] Key claim_key(std::string_view name, KeyPlace place);

[[nodiscard]] std::optional<Key> find_key(std::string_view name);
[[nodiscard]] std::string to_string(Key key);

class KeySet {
 public:
  /// Walks from the highest key to the lowest, the way a call does.
  class Iterator {
   public:
    constexpr explicit Iterator(uint64_t bits) : bits_(bits) {}
    constexpr Key operator*() const { return KeySet(bits_).highest(); }
    constexpr Iterator& operator++() {
      bits_ &= KeySet::below(**this).bits_;
      return *this;
    }
    constexpr bool operator==(const Iterator&) const = default;

   private:
    uint64_t bits_;
  };

  constexpr KeySet() = default;
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr KeySet(Key key) : bits_(uint64_t{1} << static_cast<int>(key)) {}
  constexpr KeySet(std::initializer_list<Key> keys) {
    for (const Key key : keys) {
      *this |= key;
    }
  }

  [[nodiscard]] static constexpr KeySet all() { return KeySet(~uint64_t{0}); }
  [[nodiscard]] static constexpr KeySet below(Key key) { return KeySet(KeySet(key).bits_ - 1); }

  [[nodiscard]] constexpr bool empty() const { return bits_ == 0; }
  [[nodiscard]] constexpr bool has(Key key) const {
    return ((bits_ >> static_cast<int>(key)) & 1) != 0;
  }

  /// CPU for the empty set: a call with nothing else to go by ends there.
  [[nodiscard]] constexpr Key highest() const {
    return static_cast<Key>(63 - std::countl_zero(bits_ | 1));
  }

  [[nodiscard]] constexpr Iterator begin() const { return Iterator(bits_); }
  [[nodiscard]] static constexpr Iterator end() { return Iterator(0); }

  friend constexpr KeySet operator|(KeySet a, KeySet b) { return KeySet(a.bits_ | b.bits_); }
  friend constexpr KeySet operator&(KeySet a, KeySet b) { return KeySet(a.bits_ & b.bits_); }
  friend constexpr KeySet operator-(KeySet a, KeySet b) { return KeySet(a.bits_ & ~b.bits_); }
  constexpr KeySet& operator|=(KeySet other) { return *this = *this | other; }
  constexpr KeySet& operator&=(KeySet other) { return *this = *this & other; }
  constexpr KeySet& operator-=(KeySet other) { return *this = *this - other; }
  friend constexpr bool operator==(KeySet, KeySet) = default;

 private:
  constexpr explicit KeySet(uint64_t bits) : bits_(bits) {}

  uint64_t bits_ = 0;
};

/// The keys at which a call ends: CPU, claimed backends and Fake.
inline constexpr KeySet backend_keys = KeySet::below(Key::schema_check);

inline constexpr KeySet transform_keys = {Key::functionalize, Key::jvp, Key::grad, Key::vmap};

/// The names from highest to lowest: "Autograd, CPU".
[[nodiscard]] std::string to_string(KeySet keys);

}  // namespace strata

template <>
struct fmt::formatter<strata::Key> : strata::detail::TextFormatter<strata::Key> {};
template <>
struct fmt::formatter<strata::KeySet> : strata::detail::TextFormatter<strata::KeySet> {};

#pragma GCC visibility pop

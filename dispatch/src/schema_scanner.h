#pragma once

#include <strata/dispatch/schema.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace strata::detail {

/// Reads the words and marks of a schema's text. Space may stand between any two.
class SchemaScanner {
 public:
  explicit SchemaScanner(std::string_view text) : text_(text) {}

  [[nodiscard]] static bool is_name_part(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
  }

  template <class T>
  [[nodiscard]] static std::optional<T> to_number(std::string_view text) {
    T number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                    : std::nullopt;
  }

  /// Where the next word or mark starts.
  size_t position() {
    position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
    return position_;
  }

  /// What has been read from `start` on.
  [[nodiscard]] std::string_view since(size_t start) const {
    return text_.substr(start, position_ - start);
  }

  bool is_at_end() { return position() == text_.size(); }
  char peek() { return is_at_end() ? '\0' : text_[position_]; }

  [[noreturn]] void fail(std::string_view expected) const { fail_at(position_, expected); }

  [[noreturn]] void fail_at(size_t start, std::string_view expected) const {
    throw SchemaError("malformed schema: expected {} at column {} of \"{}\"", expected, start + 1,
                      text_);
  }

  /// For what PyTorch allows, and no `Value` can hold.
  [[noreturn]] void refuse(size_t start, std::string_view what, std::string_view fix) const {
    throw SchemaError("unsupported schema: Strata has no {}, at column {} of \"{}\"; {}", what,
                      start + 1, text_, fix);
  }

  bool accept(std::string_view token) {
    const bool found = text_.substr(position()).starts_with(token);
    position_ += found ? token.size() : 0;
    return found;
  }

  void expect(std::string_view token) {
    if (!accept(token)) {
      fail(fmt::format("'{}'", token));
    }
  }

  /// The longest run of name characters and of those in `extra`.
  std::string_view word(std::string_view extra = {}) {
    const size_t start = position();
    while (position_ < text_.size() && (is_name_part(text_[position_]) ||
                                        extra.find(text_[position_]) != std::string_view::npos)) {
      ++position_;
    }
    return since(start);
  }

  std::string name(std::string_view what) {
    if (!is_name_part(peek()) || std::isdigit(static_cast<unsigned char>(peek())) != 0) {
      fail(what);
    }
    return std::string(word());
  }

  /// The contents of the string that starts here, with C's escapes.
  std::string quoted() {
    const char quote = text_[position_++];
    std::string contents;
    while (position_ < text_.size() && text_[position_] != quote) {
      const char next = text_[position_++];
      contents += next == '\\' && position_ < text_.size() ? escaped() : next;
    }
    expect({&quote, 1});
    return contents;
  }

  template <class Item>
  void comma_separated(std::string_view closer, const Item& item) {
    if (accept(closer)) {
      return;
    }
    for (item(); !accept(closer); item()) {
      if (!accept(",")) {
        fail(fmt::format("',' or '{}'", closer));
      }
    }
  }

 private:
  /// libtorch prints a byte that is not ASCII as three octal digits.
  char escaped() {
    const std::string_view digits = text_.substr(position_, 3);
    uint8_t byte = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), byte, 8);
    if (error == std::errc() && end - digits.data() == 3) {
      position_ += 3;
      return static_cast<char>(byte);
    }
    const char letter = text_[position_++];
    const size_t control = std::string_view("abfnrtv").find(letter);
    return control == std::string_view::npos ? letter : "\a\b\f\n\r\t\v"[control];
  }

  std::string_view text_;
  size_t position_ = 0;
};

/// Reads what follows the `=` of an argument.
[[nodiscard]] Value read_default(SchemaScanner& scanner, const Type& type);

}  // namespace strata::detail

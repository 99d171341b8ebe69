#pragma once

#include <strata/io/detail/file_errors.h>
#include <strata/io/detail/limits.h>

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace strata::pt2 {

namespace limits = detail::limits;
using detail::concerning;
using detail::in_quotes;

/// A JSON value that throws IoError when asked for what it is not. nlohmann-json reads and writes
/// the text, out of sight, as it is slow to compile.
class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::map<std::string, Json, std::less<>>;

  // NOLINTBEGIN(google-explicit-constructor): a document is written as its plain parts.
  Json() = default;
  Json(std::same_as<bool> auto value) : value_(value) {}
  Json(int64_t value) : value_(value) {}
  Json(int value) : value_(int64_t{value}) {}
  /// One that is not finite becomes a string, as PyTorch has it.
  Json(double value);
  Json(std::string text) : value_(std::move(text)) {}
  Json(std::string_view text) : value_(std::string(text)) {}
  Json(const char* text) : value_(std::string(text)) {}
  Json(Array items) : value_(std::move(items)) {}
  Json(Object members) : value_(std::move(members)) {}
  // NOLINTEND(google-explicit-constructor)

  /// Parts that the text repeats, which are most of a program, are held once.
  [[nodiscard]] static Json parse(std::string_view text);
  [[nodiscard]] std::string dump() const;

  template <class T>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<T>(resolved().value_);
  }

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] const Array& items() const;
  [[nodiscard]] const Object& members() const;

  [[nodiscard]] const Json& operator[](std::string_view key) const;
  /// Null if the member is absent or null.
  [[nodiscard]] const Json* find(std::string_view key) const;
  /// Whether the member is there, and true.
  [[nodiscard]] bool flag(std::string_view key) const;
  /// The one member of an object that stands for a union.
  [[nodiscard]] const Object::value_type& choice() const;

  /// The member, which is added if need be.
  Json& at(const std::string& key);
  /// Gives the item in its place.
  Json& append(Json item);

 private:
  class Builder;
  /// A parsed container or long string. `at` and `append` put a copy in its place first.
  using Shared = std::shared_ptr<const Json>;

  [[nodiscard]] const Json& resolved() const {
    const Shared* const shared = std::get_if<Shared>(&value_);
    return shared != nullptr ? **shared : *this;
  }
  template <class T>
  [[nodiscard]] T& own();
  template <class T>
  [[nodiscard]] const T& get(std::string_view wanted) const;

  std::variant<std::monostate, bool, int64_t, double, std::string, Array, Object, Shared> value_;
};

using Array = Json::Array;
using Object = Json::Object;

/// `{key: value}`, which is how the format writes a union.
[[nodiscard]] Json tagged(std::string key, Json value);

}  // namespace strata::pt2

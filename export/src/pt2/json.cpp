#include "json.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <span>

namespace strata::pt2 {
namespace {

using Library = nlohmann::json;

void check_value_count(size_t count) {
  if (count > limits::program_json_values) {
    throw IoError("it holds more than {} JSON values, which is the limit",
                  limits::program_json_values);
  }
}

Library to_library(const Json& json) {
  Library converted;
  if (json.is<Array>()) {
    converted = Library::array();
    for (const Json& item : json.items()) {
      converted.push_back(to_library(item));
    }
  } else if (json.is<Object>()) {
    converted = Library::object();
    for (const auto& [key, member] : json.members()) {
      converted[key] = to_library(member);
    }
  } else if (json.is<std::string>()) {
    converted = json.string();
  } else if (json.is<double>()) {
    converted = json.number();
  } else if (json.is<int64_t>()) {
    converted = json.integer();
  } else if (json.is<bool>()) {
    converted = json.boolean();
  }
  return converted;
}

}  // namespace

/// Builds each value as it ends, unless an equal one was built lately.
class Json::Builder final : public Library::json_sax_t {
 public:
  explicit Builder(size_t text_bytes)
      : recent_(std::bit_ceil(std::min(text_bytes / 64, size_t{1} << 15))) {}

  [[nodiscard]] Json root() { return std::move(items_.at(0).value); }

  bool null() override { return add({}, 0); }
  bool boolean(bool value) override { return add(value, value ? 1 : 2); }
  bool number_integer(int64_t value) override { return add(value, mix(3, value)); }
  bool number_unsigned(uint64_t value) override {
    return std::in_range<int64_t>(value) ? number_integer(static_cast<int64_t>(value))
                                         : number_float(static_cast<double>(value), {});
  }
  bool number_float(double value, const std::string& /*text*/) override {
    return add(value, mix(4, std::bit_cast<uint64_t>(value)));
  }
  bool string(std::string& text) override {
    const uint64_t hash = std::hash<std::string>()(text);
    if (text.size() <= std::string().capacity()) {  // It needs no memory of its own.
      return add(text, hash);
    }
    const auto is_it = [&](const Json& old) {
      return old.is<std::string>() && old.string() == text;
    };
    return add(share(hash, is_it, [&] { return Json(text); }), hash);
  }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool key(std::string& text) override {
    key_ = text;
    return true;
  }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }

  bool end_object() override {
    const std::span<Item> members = open_items();
    const auto is_it = [&](const Json& old) {
      return old.is<Object>() && old.members().size() == members.size() &&
             std::ranges::all_of(members, [&](const Item& member) {
               const auto found = old.members().find(member.key);
               return found != old.members().end() && is_same(found->second, member.value);
             });
    };
    return close(5, is_it, [&] {
      Object object;
      for (Item& member : members) {
        object.insert_or_assign(std::move(member.key), std::move(member.value));
      }
      return Json(std::move(object));
    });
  }

  bool end_array() override {
    const std::span<Item> items = open_items();
    const auto is_it = [&](const Json& old) {
      return old.is<Array>() && std::ranges::equal(old.items(), items, is_same, {}, &Item::value);
    };
    return close(6, is_it, [&] {
      Array array;
      array.reserve(items.size());
      for (Item& item : items) {
        array.push_back(std::move(item.value));
      }
      return Json(std::move(array));
    });
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const Library::exception& /*error*/) override {
    throw IoError("it is not valid JSON, at byte {}", position);
  }

 private:
  struct Item {
    std::string key;
    Json value;
  };
  struct Container {
    size_t first_item;
    uint64_t hash;
  };
  struct Recent {
    uint64_t hash = 0;
    Shared value;
  };

  static uint64_t mix(uint64_t hash, uint64_t more) {
    return (std::rotl(hash, 27) ^ more) * 0x9e3779b97f4a7c15;
  }

  /// For the items of containers, in which containers are shared and so go by identity.
  static bool is_same(const Json& a, const Json& b) {
    if (a.value_.index() != b.value_.index()) {
      return false;
    }
    if (const Shared* const shared = std::get_if<Shared>(&a.value_)) {
      return *shared == std::get<Shared>(b.value_);
    }
    return a.is<std::string>() ? a.string() == b.string()
           : a.is<int64_t>()   ? a.integer() == b.integer()
           : a.is<bool>()      ? a.boolean() == b.boolean()
                               : a.is<std::monostate>();
  }

  template <class IsIt, class Make>
  Json share(uint64_t hash, const IsIt& is_it, const Make& make) {
    Recent& recent = recent_[(hash >> 32) % recent_.size()];
    if (recent.hash != hash || recent.value == nullptr || !is_it(*recent.value)) {
      recent = {hash, std::make_shared<const Json>(make())};
    }
    Json json;
    json.value_ = recent.value;
    return json;
  }

  bool add(Json value, uint64_t hash) {
    check_value_count(++count_);
    if (!open_.empty()) {
      open_.back().hash = mix(mix(open_.back().hash, std::hash<std::string>()(key_)), hash);
    }
    items_.push_back({std::exchange(key_, {}), std::move(value)});
    return true;
  }

  /// The container's own key waits in the item before its first.
  bool open() {
    if (open_.size() == limits::program_json_nesting) {
      throw IoError("its JSON is nested more than {} deep, which is the limit",
                    limits::program_json_nesting);
    }
    items_.push_back({std::exchange(key_, {}), {}});
    open_.push_back({items_.size(), 0});
    return true;
  }

  std::span<Item> open_items() { return std::span(items_).subspan(open_.back().first_item); }

  template <class IsIt, class Make>
  bool close(uint64_t kind, const IsIt& is_it, const Make& make) {
    const Container container = open_.back();
    const uint64_t hash = mix(container.hash, kind);
    Json value = share(hash, is_it, make);
    open_.pop_back();
    key_ = std::move(items_[container.first_item - 1].key);
    items_.resize(container.first_item - 1);
    return add(std::move(value), hash);
  }

  /// By hash. A table of all values would cost as much as it saves.
  std::vector<Recent> recent_;
  /// Those of all open containers.
  std::vector<Item> items_;
  std::vector<Container> open_;
  std::string key_;
  size_t count_ = 0;
};

Json::Json(double value) : value_(value) {
  if (!std::isfinite(value)) {
    value_ = std::string(std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
  }
}

Json Json::parse(std::string_view text) {
  check_value_count(std::ranges::count(text, ','));  // An estimate that takes no memory.
  Builder builder(text.size());
  Library::sax_parse(text, &builder);
  return builder.root();
}

std::string Json::dump() const {
  try {
    return to_library(*this).dump();
  } catch (const Library::type_error&) {
    throw IoError("one of its names or strings is not UTF-8");
  }
}

template <class T>
const T& Json::get(std::string_view wanted) const {
  if (!is<T>()) {
    throw IoError("{} stands where {} must", in_quotes(dump()), wanted);
  }
  return std::get<T>(resolved().value_);
}

template <class T>
T& Json::own() {
  if (const Shared* const shared = std::get_if<Shared>(&value_)) {
    *this = Json(**shared);
  }
  return is<T>() ? std::get<T>(value_) : value_.emplace<T>();
}

bool Json::boolean() const { return get<bool>("a bool"); }
int64_t Json::integer() const { return get<int64_t>("a 64-bit integer"); }
const std::string& Json::string() const { return get<std::string>("a string"); }
const Array& Json::items() const { return get<Array>("a list"); }
const Object& Json::members() const { return get<Object>("an object"); }

double Json::number() const {
  using Limits = std::numeric_limits<double>;
  for (const double special : {Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()}) {
    if (is<std::string>() && string() == Json(special).string()) {
      return special;
    }
  }
  return is<int64_t>() ? static_cast<double>(integer()) : get<double>("a number");
}

const Json& Json::operator[](std::string_view key) const {
  const auto found = members().find(key);
  if (found == members().end()) {
    throw IoError("{} is missing", in_quotes(key));
  }
  return found->second;
}

const Json* Json::find(std::string_view key) const {
  const auto found = members().find(key);
  return found == members().end() || found->second.is<std::monostate>() ? nullptr : &found->second;
}

bool Json::flag(std::string_view key) const {
  const Json* const member = find(key);
  return member != nullptr && member->boolean();
}

const Object::value_type& Json::choice() const {
  if (members().size() != 1) {
    throw IoError("{} stands where an object with one key must", in_quotes(dump()));
  }
  return *members().begin();
}

Json& Json::at(const std::string& key) { return own<Object>()[key]; }

Json& Json::append(Json item) { return own<Array>().emplace_back(std::move(item)); }

Json tagged(std::string key, Json value) {
  Object object;
  object.emplace(std::move(key), std::move(value));
  return object;
}

}  // namespace strata::pt2

#include "json.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

namespace strata::pt2 {
namespace {

using Library = nlohmann::json;

void check_value_count(size_t count) {
  if (count > limits::program_json_values) {
    throw IoError("it holds more than {} JSON values, which is the limit",
                  limits::program_json_values);
  }
}

class Builder final : public Library::json_sax_t {
 public:
  Json root;

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override {
    return std::in_range<int64_t>(value) ? add(static_cast<int64_t>(value))
                                         : add(static_cast<double>(value));
  }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& text) override { return add(std::move(text)); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool key(std::string& text) override {
    key_ = std::move(text);
    return true;
  }
  bool start_object(size_t /*size*/) override { return open(Object()); }
  bool start_array(size_t /*size*/) override { return open(Array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const Library::exception& /*error*/) override {
    throw IoError("it is not valid JSON, at byte {}", position);
  }

 private:
  Json& place(Json value) {
    check_value_count(++count_);
    if (open_.empty()) {
      return root = std::move(value);
    }
    Json& parent = *open_.back();
    return parent.is<Array>() ? parent.append(std::move(value))
                              : parent.at(key_) = std::move(value);
  }

  bool add(Json value) {
    place(std::move(value));
    return true;
  }

  bool open(Json container) {
    if (open_.size() == limits::program_json_nesting) {
      throw IoError("its JSON is nested more than {} deep, which is the limit",
                    limits::program_json_nesting);
    }
    open_.push_back(&place(std::move(container)));
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::vector<Json*> open_;
  std::string key_;
  size_t count_ = 0;
};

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

Json::Json(double value) : value_(value) {
  if (!std::isfinite(value)) {
    value_ = std::string(std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
  }
}

Json Json::parse(std::string_view text) {
  check_value_count(std::ranges::count(text, ','));  // An estimate that takes no memory.
  Builder builder;
  Library::sax_parse(text, &builder);
  return std::move(builder.root);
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
  return std::get<T>(value_);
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

Json& Json::at(const std::string& key) {
  return (is<Object>() ? std::get<Object>(value_) : value_.emplace<Object>())[key];
}

Json& Json::append(Json item) {
  return (is<Array>() ? std::get<Array>(value_) : value_.emplace<Array>())
      .emplace_back(std::move(item));
}

Json tagged(std::string key, Json value) {
  Object object;
  object.emplace(std::move(key), std::move(value));
  return object;
}

}  // namespace strata::pt2

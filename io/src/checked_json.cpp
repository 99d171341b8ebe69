#include "checked_json.h"

#include <strata/io/detail/file_errors.h>
#include <strata/io/detail/limits.h>

#include <algorithm>
#include <set>

namespace strata::detail {
namespace {

using nlohmann::json;

/// A first pass that builds nothing. It enforces the limits, and finds repeated keys, of which the
/// parser would quietly keep the last.
class JsonCheck final : public json::json_sax_t {
 public:
  explicit JsonCheck(std::string_view subject) : subject_(subject) {}

  bool null() override { return count(); }
  bool boolean(bool) override { return count(); }
  bool number_integer(int64_t) override { return count(); }
  bool number_unsigned(uint64_t) override { return count(); }
  bool number_float(double, const std::string&) override { return count(); }
  bool string(std::string&) override { return count(); }
  bool binary(binary_t&) override { return count(); }
  bool start_object(size_t) override { return enter(); }
  bool start_array(size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(std::string& text) override {
    if (!keys_.back().insert(text).second) {
      throw IoError("{} has the key {} twice", subject_, in_quotes(text));
    }
    return true;
  }

  bool parse_error(size_t position, const std::string&, const json::exception&) override {
    throw IoError("{} is not valid JSON: see byte {} of it", subject_, position);
  }

 private:
  bool count() {
    if (++values_ > limits::safetensors_values) {
      throw IoError("{} has more than {} values, which is the limit", subject_,
                    limits::safetensors_values);
    }
    return true;
  }

  bool enter() {
    if (keys_.size() == limits::safetensors_nesting) {
      throw IoError("{} nests deeper than {}, which is the limit", subject_,
                    limits::safetensors_nesting);
    }
    keys_.emplace_back();
    return count();
  }

  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::string_view subject_;
  std::vector<std::set<std::string>> keys_;
  size_t values_ = 0;
};

}  // namespace

json parse_json_object(std::string text, std::string_view subject) {
  // The parser would take a zero byte for the end, and ignore the rest.
  std::ranges::replace(text, '\0', '\1');
  JsonCheck check(subject);
  json::sax_parse(text, &check);
  json object = json::parse(text);
  if (!object.is_object()) {
    throw IoError("{} is a JSON {}, not an object", subject, object.type_name());
  }
  return object;
}

}  // namespace strata::detail

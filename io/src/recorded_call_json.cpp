// The JSON form of recorded calls. nlohmann-json is slow to compile, so all that needs it is here.
#include <fmt/ranges.h>
#include <strata/core/detail/stored_elements.h>
#include <strata/io/detail/limits.h>
#include <strata/io/recorded_call.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

namespace strata {
namespace {

using Json = nlohmann::json;

std::optional<int64_t> to_integer(const Json& json) {
  const bool too_large = json.is_number_unsigned() && !std::in_range<int64_t>(json.get<uint64_t>());
  return json.is_number_integer() && !too_large ? std::optional(json.get<int64_t>()) : std::nullopt;
}

std::optional<double> to_double(const Json& json) {
  using Limits = std::numeric_limits<double>;
  if (json.is_number()) {
    return json.get<double>();
  }
  if (const auto* const text = json.get_ptr<const std::string*>()) {
    if (*text == "nan") {
      return Limits::quiet_NaN();
    }
    if (*text == "inf" || *text == "-inf") {
      return *text == "inf" ? Limits::infinity() : -Limits::infinity();
    }
  }
  return std::nullopt;
}

/// A piece of JSON that knows where it stands, such as "args[0].shape", so that errors can say.
class JsonField {
 public:
  JsonField(const Json& json, std::string path) : json_(&json), path_(std::move(path)) {}

  [[nodiscard]] const Json& json() const { return *json_; }
  [[nodiscard]] bool has(const char* key) const { return json_->contains(key); }

  [[nodiscard]] JsonField member(const std::string& key) const {
    require(json_->is_object(), "an object");
    const auto found = json_->find(key);
    if (found == json_->end()) {
      fail(fmt::format("has no '{}'", key));
    }
    return {*found, path_.empty() ? key : fmt::format("{}.{}", path_, key)};
  }

  /// A key that is not understood may be a check that would never be made.
  void allow_only(std::initializer_list<std::string_view> keys) const {
    require(json_->is_object(), "an object");
    for (const auto& entry : json_->get_ref<const Json::object_t&>()) {
      if (std::ranges::find(keys, entry.first) == keys.end()) {
        fail(fmt::format("has the unknown key {:?}; the known ones are {}",
                         entry.first.substr(0, 60), fmt::join(keys, ", ")));
      }
    }
  }

  [[nodiscard]] size_t length() const {
    require(json_->is_array(), "a list");
    return json_->size();
  }

  [[nodiscard]] JsonField item(size_t index) const {
    return {(*json_)[index], fmt::format("{}[{}]", path_, index)};
  }

  /// `read` of each item of this list.
  template <class Read>
  [[nodiscard]] auto list(Read read) const {
    std::vector<std::invoke_result_t<Read, JsonField>> items;
    items.reserve(length());
    for (size_t i = 0; i < length(); ++i) {
      items.push_back(std::invoke(read, item(i)));
    }
    return items;
  }

  [[nodiscard]] bool boolean() const {
    require(json_->is_boolean(), "true or false");
    return json_->get<bool>();
  }
  [[nodiscard]] int64_t integer() const { return require(to_integer(*json_), "an int64"); }
  [[nodiscard]] double floating() const { return require(to_double(*json_), "a number"); }
  [[nodiscard]] Dims integers() const { return list(&JsonField::integer); }

  [[nodiscard]] size_t position() const {
    require(integer() >= 0, "a position counted from 0");
    return static_cast<size_t>(integer());
  }

  [[nodiscard]] std::string string() const {
    require(json_->is_string(), "a string");
    return json_->get<std::string>();
  }

  [[nodiscard]] DType dtype() const { return require(parse_dtype(string()), "a dtype"); }

  void require(bool holds, std::string_view wanted) const {
    if (!holds) {
      reject(wanted);
    }
  }

  template <class T>
  [[nodiscard]] T require(std::optional<T> value, std::string_view wanted) const {
    if (!value) {
      reject(wanted);
    }
    return *value;
  }

  [[noreturn]] void reject(std::string_view wanted) const {
    const char* const structure = json_->is_array() ? "a list" : "an object";
    fail(fmt::format("must be {}, but is {:.60}", wanted,
                     json_->is_structured() ? structure : json_->dump(-1, ' ', true)));
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw IoError("{} {}", path_.empty() ? "the line" : fmt::format("'{}'", path_), problem);
  }

 private:
  const Json* json_;
  std::string path_;
};

template <class T>
std::optional<T> to_element(const Json& json) {
  if constexpr (is_complex(dtype_of<T>)) {
    const bool is_pair = json.is_array() && json.size() == 2;
    const auto re = is_pair ? to_element<typename T::value_type>(json[0]) : std::nullopt;
    const auto im = is_pair ? to_element<typename T::value_type>(json[1]) : std::nullopt;
    return re && im ? std::optional(T(*re, *im)) : std::nullopt;
  } else if constexpr (is_floating(dtype_of<T>)) {
    const std::optional<double> number = to_double(json);
    return number ? std::optional(convert_element<T>(*number)) : std::nullopt;
  } else {
    const std::optional<int64_t> number = to_integer(json);
    const bool fits = number && static_cast<int64_t>(static_cast<T>(*number)) == *number;
    return fits ? std::optional(static_cast<T>(*number)) : std::nullopt;
  }
}

Storage read_storage(const JsonField& elements, DType dtype) {
  const size_t count = elements.length();
  Storage storage = Storage::allocate(static_cast<int64_t>(count) * element_size(dtype));
  if (is_storage_dtype(dtype)) {
    const Storage wide = read_storage(elements, DType::float32);
    detail::encode_float8(storage.borrowed_data(), dtype,
                          reinterpret_cast<const float*>(wide.borrowed_data()), storage.bytes());
    return storage;
  }
  visit_any_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    for (size_t i = 0; i < count; ++i) {
      const std::optional<T> element = to_element<T>(elements.json()[i]);
      if (!element) {
        elements.item(i).reject(fmt::format("an element of {}", dtype));
      }
      reinterpret_cast<T*>(storage.borrowed_data())[i] = *element;
    }
  });
  return storage;
}

/// A tensor over a whole storage, as arguments are written.
Tensor read_strided(const JsonField& field) {
  field.allow_only({"dtype", "shape", "strides", "offset", "storage"});
  const DType dtype = field.member("dtype").dtype();
  const Dims shape = field.member("shape").integers();
  const Dims strides = field.member("strides").integers();
  const int64_t offset = field.member("offset").integer();
  try {
    return {TensorSpec(shape, strides, dtype, offset),
            read_storage(field.member("storage"), dtype)};
  } catch (const ShapeError& error) {
    field.fail(fmt::format("is no tensor: {}", error.what()));
  }
}

/// A tensor given by its elements in row-major order, as outcomes are written.
Tensor read_dense(const JsonField& field, const std::string& key, DType dtype) {
  const JsonField values = field.member(key);
  try {
    const TensorSpec spec(field.member("shape").integers(), dtype);
    if (spec.numel().guard() != static_cast<int64_t>(values.length())) {
      values.fail(fmt::format("has {} elements, but the shape is {}", values.length(), spec.shape));
    }
    return {spec, read_storage(values, dtype)};
  } catch (const ShapeError& error) {
    field.fail(fmt::format("is no tensor: {}", error.what()));
  }
}

bool is_inexact_number(const Json& json) {
  return json.contains("float") || json.contains("complex");
}

Scalar read_scalar(const JsonField& field) {
  if (field.json().is_boolean()) {
    return field.boolean();
  }
  if (field.has("float")) {
    field.allow_only({"float"});
    return field.member("float").floating();
  }
  if (field.has("complex")) {
    field.allow_only({"complex"});
    const JsonField parts = field.member("complex");
    return parts.require(to_element<std::complex<double>>(parts.json()), "two numbers");
  }
  return field.require(to_integer(field.json()), R"(a bool, an int64 or {"float": number})");
}

/// An empty list is read as integers, which binding converts to any kind of list.
Value read_list(const JsonField& field) {
  const Json& items = field.json();
  if (std::ranges::all_of(items, &Json::is_number)) {
    return field.integers();
  }
  if (std::ranges::any_of(items, &Json::is_boolean)) {
    return field.list(&JsonField::boolean);
  }
  if (std::ranges::all_of(items, &Json::is_string)) {
    return field.list(&JsonField::string);
  }
  if (std::ranges::all_of(items, &Json::is_array)) {
    return field.list(&JsonField::integers);
  }
  if (std::ranges::any_of(items, [](const Json& item) { return item.contains("complex"); })) {
    return field.list(read_scalar);
  }
  if (std::ranges::any_of(items, is_inexact_number)) {
    return field.list([](const JsonField& item) { return read_scalar(item).to<double>(); });
  }
  return field.list(
      [](const JsonField& item) { return item.json().is_null() ? Tensor() : read_strided(item); });
}

Value read_argument(const JsonField& field) {
  if (field.json().is_null()) {
    return {};
  }
  if (field.json().is_string()) {
    return field.string();
  }
  if (field.json().is_array()) {
    return read_list(field);
  }
  if (field.has("shape") || field.has("storage")) {
    return read_strided(field);
  }
  if (field.json().size() > 1) {
    field.fail("has several keys, but is no tensor");
  }
  if (field.has("dtype")) {
    return field.member("dtype").dtype();
  }
  if (field.has("scalars")) {
    return field.member("scalars").list(read_scalar);
  }
  if (field.has("device")) {
    const JsonField name = field.member("device");
    return name.require(parse_device(name.string()), "a device");
  }
  if (field.has("layout")) {
    const JsonField name = field.member("layout");
    name.require(name.string() == to_string(Layout::strided), R"("strided")");
    return Layout::strided;
  }
  if (field.has("memory_format")) {
    const JsonField name = field.member("memory_format");
    return name.require(parse_memory_format(name.string()), "a memory format");
  }
  return read_scalar(field);
}

RecordedTensor read_expected(const JsonField& field) {
  RecordedTensor tensor;
  tensor.dtype = field.member("dtype").dtype();
  tensor.shape = field.member("shape").integers();
  if (field.member("values").json() != false) {
    tensor.values = read_dense(field, "values", tensor.dtype);
  }
  if (field.has("magnitudes")) {
    tensor.magnitudes = read_dense(field, "magnitudes", to_real(tensor.dtype));
  }
  if (field.has("unordered")) {
    tensor.unordered = read_dense(field, "unordered", tensor.dtype);
  }
  tensor.may_alias = field.has("may_alias") && field.member("may_alias").boolean();
  if (field.has("strides")) {
    const JsonField strides = field.member("strides");
    strides.require(strides.length() == tensor.shape.size(), "as long as the shape");
    tensor.strides = strides.integers();
  }
  if (field.has("offset")) {
    tensor.offset = field.member("offset").integer();
  }
  if (field.has("alias_of")) {
    tensor.alias_of = field.member("alias_of").position();
  }
  return tensor;
}

RecordedResult read_result(const JsonField& field) {
  if (field.json().is_null()) {
    return {};
  }
  if (!field.json().is_object() || is_inexact_number(field.json())) {
    return read_scalar(field);
  }
  field.allow_only({"dtype", "shape", "values", "magnitudes", "unordered", "strides", "offset",
                    "alias_of", "may_alias"});
  return read_expected(field);
}

RecordedForArgument read_for_argument(const JsonField& field) {
  field.allow_only({"arg", "item", "dtype", "shape", "values", "magnitudes", "unordered", "strides",
                    "offset", "alias_of"});
  return {.argument = field.member("arg").position(),
          .item = field.has("item") ? field.member("item").position() : 0,
          .tensor = read_expected(field)};
}

RecordedGradients read_gradients(const JsonField& field, size_t result_count) {
  field.allow_only({"cotangents", "inputs"});
  const JsonField cotangents = field.member("cotangents");
  cotangents.require(cotangents.length() == result_count, "as long as 'out'");
  RecordedGradients gradients;
  gradients.cotangents = cotangents.list([](const JsonField& item) {
    if (item.json().is_null()) {
      return Tensor();
    }
    item.allow_only({"dtype", "shape", "values"});
    return read_dense(item, "values", item.member("dtype").dtype());
  });
  gradients.inputs = field.member("inputs").list(read_for_argument);
  return gradients;
}

/// A tolerance that is left out allows no difference.
double read_tolerance(const JsonField& line, const char* key) {
  if (!line.has(key)) {
    return 0;
  }
  const JsonField field = line.member(key);
  field.require(field.json().is_number() && field.floating() >= 0, "a number from 0 up");
  return field.floating();
}

RecordedCall read_call(const JsonField& line) {
  line.allow_only({"id", "op", "args", "kwargs", "error", "out", "after", "grad", "rtol", "atol"});
  RecordedCall call;
  call.id = line.member("id").string();
  call.op = line.member("op").string();
  call.args = line.member("args").list(read_argument);
  if (line.has("kwargs")) {
    const JsonField kwargs = line.member("kwargs");
    kwargs.require(kwargs.json().is_object(), "an object");
    for (const auto& [name, value] : kwargs.json().get_ref<const Json::object_t&>()) {
      call.kwargs.emplace_back(name, read_argument(kwargs.member(name)));
    }
  }
  if (line.has("error") == line.has("out")) {
    line.fail("must have either 'out' or 'error'");
  }
  if (line.has("error")) {
    call.error = line.member("error").string();
    return call;
  }
  call.results = line.member("out").list(read_result);
  if (line.has("after")) {
    call.after = line.member("after").list(read_for_argument);
  }
  if (line.has("grad")) {
    call.gradients = read_gradients(line.member("grad"), call.results.size());
  }
  call.tolerance = {.relative = read_tolerance(line, "rtol"),
                    .absolute = read_tolerance(line, "atol")};
  return call;
}

/// Before the parser, which would build every level first.
void check_nesting(std::string_view text) {
  int64_t depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (const char c = text[i]; is_in_string || c == '"') {
      is_in_string = is_in_string != (c == '"');
      i += c == '\\' ? 1 : 0;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > detail::limits::recorded_call_nesting) {
      throw IoError("the line nests deeper than {}, which is the limit", depth - 1);
    }
  }
}

}  // namespace

RecordedCall RecordedCall::parse(std::string_view json_text) {
  check_nesting(json_text);
  try {
    return read_call(JsonField(Json::parse(json_text), ""));
  } catch (const Json::exception& error) {
    throw IoError("the line is not JSON: {}", error.what());
  } catch (const Error& error) {  // Not only IoError: a size may be one that no SymInt can hold.
    throw IoError(std::string(error.what()));
  }
}

}  // namespace strata

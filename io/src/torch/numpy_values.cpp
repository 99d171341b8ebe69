#include "torch/numpy_values.h"

#include <strata/core/error.h>

#include <algorithm>
#include <numeric>

#include "npy_header.h"

namespace strata::detail::pickle {
namespace {

constexpr std::string_view array_class = "numpy.ndarray";

/// A dtype as a .npy header spells it, such as "<f4". Empty for one that has no such spelling.
std::string descr_of(const Value& dtype) {
  constexpr size_t longest_code = 24;
  const Container* const object = container_in(dtype);
  if (object == nullptr || object->instance == nullptr || object->instance->type != "numpy.dtype") {
    return "";
  }
  const auto arguments = as_sequence(object->instance->arguments, "a dtype's arguments");
  const auto state = as_sequence(object->instance->state, "a dtype's state");
  require_count(arguments, 1, 3, "a dtype");
  require_count(state, 2, 9, "a dtype's state");
  const auto* const code = std::get_if<std::string_view>(arguments.data());
  return code == nullptr
             ? ""
             : fmt::format("{}{}", as<std::string_view>(state[1], "a byte order").substr(0, 1),
                           code->substr(0, longest_code));
}

Storage from_latin1(std::string_view text) {
  const auto continues = [](char c) { return (static_cast<uint8_t>(c) & 0xc0) == 0x80; };
  Storage storage = Storage::allocate(std::ssize(text) - std::ranges::count_if(text, continues));
  std::byte* next = storage.borrowed_data();
  for (size_t i = 0; i < text.size(); ++i) {
    auto code = static_cast<uint8_t>(text[i]);
    if (code >= 0x80) {
      ++i;
      if ((code & 0xfe) != 0xc2 || i == text.size() || !continues(text[i])) {
        throw_misplaced("bytes");
      }
      code = static_cast<uint8_t>((code << 6) | (text[i] & 0x3f));
    }
    *next++ = std::byte{code};
  }
  return storage;
}

Storage raw_elements(const Value& value, Heap& heap) {
  if (const auto* const latin1 = std::get_if<Latin1>(&value)) {
    heap.charge_array(latin1->text.size());
    return from_latin1(latin1->text);
  }
  const auto* const python_2 = std::get_if<std::string_view>(&value);
  const std::string_view bytes = python_2 != nullptr ? *python_2 : as<Bytes>(value, "bytes").bytes;
  heap.charge_array(bytes.size());
  Storage storage = Storage::allocate(std::ssize(bytes));
  std::ranges::copy(std::as_bytes(std::span(bytes)), storage.borrowed_data());
  return storage;
}

/// As the states of NumPy's newer generators do.
bool passes_int64(const Storage& bytes, StoredType type) {
  if (!type.is_unsigned || type.dtype != DType::int64) {
    return false;
  }
  for (int64_t top = type.is_big_endian ? 0 : 7; top < bytes.bytes(); top += 8) {
    if (bytes.borrowed_data()[top] >= std::byte{0x80}) {
      return true;
    }
  }
  return false;
}

struct PickledArray {
  std::string descr;
  Value bytes;
  Shape shape = {};
  /// Its dimensions in memory, from the outermost.
  Dims order = {};
};

Dims memory_order(size_t rank, bool is_column_major) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (is_column_major) {
    std::ranges::reverse(order);
  }
  return order;
}

Value to_numpy_value(const PickledArray& array, bool is_scalar, Heap& heap) {
  const auto left_out = [&](std::string_view dtype) {
    return heap.make(Instance{.type = heap.keep(numpy_type_name(dtype, is_scalar))});
  };
  const std::optional<StoredType> type = find_npy_type(array.descr);
  if (!type) {
    return left_out(name_of_missing_type(array.descr));
  }
  const Storage bytes = raw_elements(array.bytes, heap);
  if (bytes.bytes() != stored_bytes(array.shape, *type)) {
    throw IoError("a NumPy array of shape {} and dtype '{}' has {} bytes", array.shape, array.descr,
                  bytes.bytes());
  }
  if (passes_int64(bytes, *type)) {
    return left_out("uint64 beyond int64");
  }
  TensorSpec spec(array.shape, type->loaded());
  spec.strides = dense_strides(spec.shape, array.order);
  return NumpyValue{heap.keep(row_major_on_host({spec, decode_elements(bytes, *type)})), is_scalar};
}

/// A `numpy.str_` is in UTF-32. Such strings are often keys.
std::string to_utf8(const Storage& stored, bool is_big_endian) {
  if (stored.bytes() % 4 != 0) {
    throw_misplaced("a string");
  }
  const Storage codes =
      decode_elements(stored, {.dtype = DType::int32, .is_big_endian = is_big_endian});
  std::string text;
  for (const uint32_t code :
       std::span(reinterpret_cast<const uint32_t*>(codes.borrowed_data()), codes.bytes() / 4)) {
    const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x1'0000 ? 2 : 3;
    text += static_cast<char>((more == 0 ? 0 : 0xff80U >> more) | (code >> (6 * more)));
    for (int i = more; i-- > 0;) {
      text += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3fU));
    }
  }
  return text;
}

// (dtype, bytes)
Value numpy_scalar(std::span<const Value> arguments, Heap& heap) {
  require_count(arguments, 2, 2, "a NumPy scalar");
  const std::string descr = descr_of(arguments[0]);
  if (descr.find('U') == 1) {
    return heap.keep(to_utf8(raw_elements(arguments[1], heap), descr.starts_with('>')));
  }
  return to_numpy_value({descr, arguments[1]}, /*is_scalar=*/true, heap);
}

// (bytes, dtype, shape, order[, axes]), in protocol 5. With axes, it is transposed afterwards.
Value array_from_buffer(std::span<const Value> arguments, Heap& heap) {
  require_count(arguments, 4, 5, "a NumPy array");
  const Shape stored = as_naturals(arguments[2]);
  const auto order = as<std::string_view>(arguments[3], "an array's order");
  PickledArray array{descr_of(arguments[1]), arguments[0], stored,
                     memory_order(stored.size(), order == "F")};
  if (order == "K" && arguments.size() == 5 && !std::holds_alternative<None>(arguments[4])) {
    const Dims axes = guard(as_naturals(arguments[4]));
    if (!std::ranges::is_permutation(axes, array.order)) {
      throw_misplaced("an order of axes");
    }
    for (int64_t d = 0; d < std::ssize(axes); ++d) {
      array.shape[d] = stored[axes[d]];
      array.order[axes[d]] = d;
    }
  }
  return to_numpy_value(array, /*is_scalar=*/false, heap);
}

}  // namespace

std::optional<Value> call_numpy(std::string_view name, std::span<const Value> arguments,
                                Heap& heap) {
  if (!name.starts_with("numpy.core.") && !name.starts_with("numpy._core.")) {
    return std::nullopt;
  }
  if (name.ends_with("core.multiarray._reconstruct")) {
    return heap.make(Instance{.type = array_class});
  }
  if (name.ends_with("core.multiarray.scalar")) {
    return numpy_scalar(arguments, heap);
  }
  if (name.ends_with("core.numeric._frombuffer")) {
    return array_from_buffer(arguments, heap);
  }
  return std::nullopt;
}

// (version, shape, dtype, is column-major, bytes or a list of objects). A subclass may have more.
void build_numpy(Container& object, Heap& heap) {
  Instance& instance = *object.instance;
  const Container* const tuple = container_in(instance.state);
  if (instance.type != array_class || tuple == nullptr || tuple->is_dict ||
      tuple->items.size() < 5) {
    return;
  }
  const std::span<const Value> state = tuple->items;
  const Shape shape = as_naturals(state[1]);
  if (container_in(state[4]) != nullptr) {
    const std::span<const Value> items = as_sequence(state[4], "a list of objects");
    instance.wrapped = shape.empty() && items.size() == 1 ? items[0] : state[4];
  } else {
    const auto* const flag = std::get_if<int64_t>(&state[3]);
    const bool is_column_major = flag != nullptr ? *flag != 0 : as<bool>(state[3], "an order");
    instance.wrapped = to_numpy_value(
        {descr_of(state[2]), state[4], shape, memory_order(shape.size(), is_column_major)},
        /*is_scalar=*/false, heap);
  }
  instance.is_known = state.size() == 5;
  instance.state = instance.is_known ? None() : instance.state;
}

}  // namespace strata::detail::pickle

#include "torch/vocabulary.h"

#include <strata/dispatch/key_scope.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/pointwise.h>

#include <algorithm>
#include <array>

namespace strata::detail::pickle {
namespace {

using Kind = Object::Kind;

enum class Function : uint8_t {
  tensor,
  tensor_with_dtype,
  parameter,
  tensor_with_attributes,
  tensor_class,
  ordered_dict,
  /// Of a container that is as good as the one that it is made from.
  conversion,
  complex_number,
  ignored,
};

struct NamedFunction {
  std::string_view name;
  Function function;
};

constexpr auto functions = std::to_array<NamedFunction>({
    {"torch._utils._rebuild_tensor", Function::tensor},
    {"torch._utils._rebuild_tensor_v2", Function::tensor},
    {"torch._utils._rebuild_tensor_v3", Function::tensor_with_dtype},
    {"torch._utils._rebuild_parameter", Function::parameter},
    {"torch._utils._rebuild_parameter_with_state", Function::parameter},
    {"torch._tensor._rebuild_from_type_v2", Function::tensor_with_attributes},
    {"torch.Tensor", Function::tensor_class},
    {"collections.OrderedDict", Function::ordered_dict},
    {"collections.Counter", Function::conversion},
    {"torch.Size", Function::conversion},
    {"builtins.set", Function::conversion},
    {"builtins.frozenset", Function::conversion},
    {"builtins.bytes", Function::ignored},
    {"builtins.bytearray", Function::ignored},
    {"_codecs.encode", Function::ignored},  // How protocol 2 spells bytes.
    {"builtins.complex", Function::complex_number},
    {"torch.device", Function::ignored},
});

struct NamedType {
  std::string_view dtype;
  std::string_view storage_class;
  StoredType type;
};

constexpr auto types = std::to_array<NamedType>({
    {"torch.bool", "torch.BoolStorage", {DType::boolean}},
    {"torch.uint8", "torch.ByteStorage", {DType::uint8}},
    {"torch.uint8", "torch.storage.UntypedStorage", {DType::uint8}},
    {"torch.int8", "torch.CharStorage", {DType::int8}},
    {"torch.int16", "torch.ShortStorage", {DType::int16}},
    {"torch.int32", "torch.IntStorage", {DType::int32}},
    {"torch.int64", "torch.LongStorage", {DType::int64}},
    {"torch.float16", "torch.HalfStorage", {DType::float16}},
    {"torch.bfloat16", "torch.BFloat16Storage", {DType::bfloat16}},
    {"torch.float32", "torch.FloatStorage", {DType::float32}},
    {"torch.float64", "torch.DoubleStorage", {DType::float64}},
    {"torch.complex64", "torch.ComplexFloatStorage", {DType::complex64}},
    {"torch.complex128", "torch.ComplexDoubleStorage", {DType::complex128}},
    {"torch.float8_e4m3fn", "", {DType::float8_e4m3fn}},
    {"torch.float8_e5m2", "", {DType::float8_e5m2}},
    {"torch.float8_e4m3fnuz", "", {DType::float8_e4m3fnuz}},
    {"torch.float8_e5m2fnuz", "", {DType::float8_e5m2fnuz}},
    {"torch.float8_e8m0fnu", "", {DType::float8_e8m0fnu}},
    {"torch.uint16", "", {.dtype = DType::int16, .is_unsigned = true}},
    {"torch.uint32", "", {.dtype = DType::int32, .is_unsigned = true}},
    {"torch.uint64", "", {.dtype = DType::int64, .is_unsigned = true}},
});

size_t index_of(const Value& value, Kind kind, std::string_view wanted) {
  const auto object = as<Object>(value, wanted);
  if (object.kind != kind) {
    throw_misplaced(wanted);
  }
  return object.index;
}

Function function_of(const Value& value) {
  return functions[index_of(value, Kind::function, "a function")].function;
}

void require_count(std::span<const Value> values, size_t least, size_t most,
                   std::string_view what) {
  if (values.size() < least || values.size() > most) {
    throw IoError("the pickle is malformed: it makes {} from {} values", what, values.size());
  }
}

int64_t natural(const Value& value) {
  const auto number = as<int64_t>(value, "a size, a stride or an offset");
  if (number < 0) {
    throw IoError("a tensor has a size, a stride or an offset of {}", number);
  }
  return number;
}

Shape naturals(const Value& value) {
  const std::span<const Value> items = as_sequence(value, "sizes or strides");
  if (std::ssize(items) > max_rank) {
    throw IoError("a tensor has rank {}, and the limit is {}", items.size(), max_rank);
  }
  Shape numbers;
  for (const Value& item : items) {
    numbers.push_back(natural(item));
  }
  return numbers;
}

bool is_big_endian(const ZipReader& archive) {
  const std::string entry = archive.top_folder() + "byteorder";
  const std::string order = archive.contains(entry) ? archive.read_string(entry, 64) : "little";
  if (order != "little" && order != "big") {
    throw IoError("its byte order is {}", in_quotes(order));
  }
  return order == "big";
}

}  // namespace

TorchVocabulary::TorchVocabulary(const ZipReader& archive, Heap& heap)
    : archive_(&archive), heap_(&heap), is_big_endian_(is_big_endian(archive)) {}

Value TorchVocabulary::global(std::string_view module, std::string_view name) {
  const std::string full =
      fmt::format("{}.{}", module == "__builtin__" ? "builtins" : module, name);
  for (size_t i = 0; i < functions.size(); ++i) {
    if (functions[i].name == full) {
      return Object{Kind::function, i};
    }
  }
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i].dtype == full || types[i].storage_class == full) {
      return Object{types[i].dtype == full ? Kind::dtype : Kind::storage_class, i};
    }
  }
  if (full == "torch.complex32") {
    throw IoError(
        "it has a tensor of complex32, which Strata lacks; convert it to complex64 first");
  }
  throw IoError(
      "the pickle asks for {}, but nothing in a file is run, and only containers, numbers, strings "
      "and dense tensors of Strata's dtypes are read; save just those, as in "
      "torch.save(model.state_dict(), path)",
      in_quotes(fmt::format("{}.{}", module, name)));
}

Value TorchVocabulary::call(const Value& callee, std::span<const Value> arguments) {
  switch (function_of(callee)) {
    case Function::tensor: return rebuild_tensor(arguments, /*names_dtype=*/false);
    case Function::tensor_with_dtype: return rebuild_tensor(arguments, /*names_dtype=*/true);
    case Function::parameter: return rebuild_parameter(arguments);
    case Function::tensor_with_attributes: return rebuild_with_attributes(arguments);
    case Function::ordered_dict: return ordered_dict(arguments);
    case Function::conversion:
      require_count(arguments, 1, 1, "a container");
      return as<Container*>(arguments[0], "a container");
    case Function::complex_number:
      require_count(arguments, 2, 2, "a complex number");
      return ComplexNumber{as<double>(arguments[0], "a real part"),
                           as<double>(arguments[1], "an imaginary part")};
    case Function::ignored: return Ignored();
    case Function::tensor_class: break;
  }
  throw_misplaced("a function");
}

// ("storage", class, key, device, number of elements)
Value TorchVocabulary::persistent(std::span<const Value> id) {
  constexpr size_t longest_key = 256;
  require_count(id, 5, 5, "a storage");
  const auto key = as<std::string_view>(id[2], "a storage's key");
  if (as<std::string_view>(id[0], "a storage's id") != "storage" || key.size() > longest_key) {
    throw_misplaced("a storage's id");
  }
  const StoredType type = types[index_of(id[1], Kind::storage_class, "a storage's class")].type;
  storages_.push_back({key, type, natural(id[4])});
  return Object{Kind::storage, storages_.size() - 1};
}

TorchVocabulary::Pending TorchVocabulary::pending_in(const Value& flags) {
  Pending pending;
  if (std::holds_alternative<Ignored>(flags)) {
    return pending;
  }
  const std::vector<Value>& items = as<Container*>(flags, "a tensor's flags")->items;
  require_count(items, 0, 4, "a tensor's flags");
  for (size_t i = 0; i < items.size(); i += 2) {
    const auto name = as<std::string_view>(items[i], "the name of a flag");
    if ((name != "conj" && name != "neg") || i + 1 == items.size()) {
      throw IoError("a tensor has the unknown flag {}", in_quotes(name));
    }
    (name == "conj" ? pending.conjugation : pending.negation) = as<bool>(items[i + 1], "a flag");
  }
  return pending;
}

// (storage, offset, sizes, strides[, requires_grad, hooks[, dtype][, flags]])
Value TorchVocabulary::rebuild_tensor(std::span<const Value> arguments, bool names_dtype) {
  const size_t flags_at = names_dtype ? 7 : 6;
  require_count(arguments, names_dtype ? flags_at : 4, flags_at + 1, "a tensor");
  const size_t storage = index_of(arguments[0], Kind::storage, "a storage");
  const StoredType type = names_dtype ? types[index_of(arguments[6], Kind::dtype, "a dtype")].type
                                      : storages_[storage].type;
  return add(
      {storage,
       type,
       {naturals(arguments[2]), naturals(arguments[3]), type.loaded(), natural(arguments[1])},
       arguments.size() > 4 && as<bool>(arguments[4], "requires_grad"),
       arguments.size() > flags_at ? pending_in(arguments[flags_at]) : Pending()});
}

// (tensor, requires_grad, hooks[, attributes])
Value TorchVocabulary::rebuild_parameter(std::span<const Value> arguments) {
  require_count(arguments, 3, 4, "a parameter");
  SavedTensor parameter = tensors_[index_of(arguments[0], Kind::tensor, "a tensor")];
  parameter.requires_grad = as<bool>(arguments[1], "requires_grad");
  return add(std::move(parameter));
}

// (function, class, the function's arguments, attributes)
Value TorchVocabulary::rebuild_with_attributes(std::span<const Value> arguments) {
  require_count(arguments, 4, 4, "a tensor with attributes");
  if (function_of(arguments[0]) == Function::tensor_with_attributes) {
    throw_misplaced("a function that makes a tensor");  // It could recurse without end.
  }
  return call(arguments[0], as_sequence(arguments[2], "a tuple of arguments"));
}

// Python 3 fills it afterwards, and Python 2 passed a list of pairs.
Value TorchVocabulary::ordered_dict(std::span<const Value> arguments) {
  require_count(arguments, 0, 1, "an OrderedDict");
  Container* const dict = heap_->make(/*is_dict=*/true);
  for (const Value& pairs : arguments) {
    for (const Value& item : as_sequence(pairs, "a list of pairs")) {
      const std::span<const Value> pair = as_sequence(item, "a pair");
      require_count(pair, 2, 2, "a pair");
      heap_->charge(pair.size());
      dict->items.insert(dict->items.end(), pair.begin(), pair.end());
    }
  }
  return dict;
}

Value TorchVocabulary::add(SavedTensor tensor) {
  heap_->charge(4 + tensor.spec.shape.size());  // It takes more memory than other steps.
  tensors_.push_back(std::move(tensor));
  return Object{Kind::tensor, tensors_.size() - 1};
}

// Views with something pending share a storage of their own, in which it has been done.
const Storage& TorchVocabulary::elements(const SavedStorage& saved, StoredType type,
                                         Pending pending) {
  if (pending.negation && (type.is_unsigned || type.dtype == DType::boolean)) {
    throw IoError("it has a pending negation, but no sign; call resolve_neg() before saving");
  }
  Storage& storage = elements_[{saved.key, type.dtype, type.is_unsigned, pending}];
  if (!storage.defined()) {
    const std::string entry = fmt::format("{}data/{}", archive_->top_folder(), saved.key);
    const int64_t bytes = stored_bytes({saved.numel}, saved.type);
    if (archive_->size(entry) != bytes) {
      throw IoError("its storage should have {} bytes, but the entry {} has {}", bytes,
                    in_quotes(entry), archive_->size(entry));
    }
    type.is_big_endian = is_big_endian_;
    storage = decode_elements(archive_->read_storage(entry), type);
    if (pending != Pending()) {
      const CleanStateScope unseen;
      const Tensor all({{storage.bytes() / element_size(type.dtype)}, type.dtype}, storage);
      const Tensor conjugated = pending.conjugation ? conj(all) : all;
      storage = (pending.negation ? neg(conjugated) : conjugated).storage();
    }
  }
  return storage;
}

Tensor TorchVocabulary::to_tensor(const Object& object, bool keep_requires_grad) {
  const auto whole = [](size_t index, const SavedStorage& saved) {
    return SavedTensor{index, saved.type, {{saved.numel}, saved.type.loaded()}, false};
  };
  const SavedTensor saved = object.kind == Kind::tensor
                                ? tensors_[object.index]
                                : whole(object.index, storages_[object.index]);
  // The constructor checks that the view lies inside its storage.
  const Tensor view(saved.spec, elements(storages_[saved.storage], saved.type, saved.pending));
  view.requires_grad_(keep_requires_grad && saved.requires_grad);
  return views_
      .try_emplace({view.storage().impl(), to_string(view.spec()), view.requires_grad()}, view)
      .first->second;
}

}  // namespace strata::detail::pickle

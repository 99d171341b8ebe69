#include "torch/vocabulary.h"

#include <strata/dispatch/key_scope.h>
#include <strata/io/detail/file_errors.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/pointwise.h>

#include <algorithm>
#include <array>

#include "torch/flatten.h"
#include "torch/numpy_values.h"
#include "torch/standard_values.h"

namespace strata::detail::pickle {
namespace {

using Kind = Object::Kind;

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

/// `spelling` is the field of NamedType that has the name.
StoredType named_type(const Value& value, std::string_view NamedType::* spelling) {
  const std::string_view name = as<Global>(value, "a dtype or a storage's class").name;
  const auto* const found = std::ranges::find(types, name, spelling);
  if (found != types.end()) {
    return found->type;
  }
  throw IoError("it has a tensor of {}, which Strata lacks; {} before saving", in_quotes(name),
                name.starts_with("torch.Q") ? "call dequantize()" : "convert it");
}

/// Throws if the function makes a tensor, which must not be left out as other objects are.
void refuse_other_tensors(std::string_view function) {
  if (function == "torch.storage._load_from_bytes") {
    throw IoError(
        "it has a tensor that pickle wrote rather than torch.save; save it with torch.save, or as "
        "a "
        "NumPy array");
  }
  if (!function.starts_with("torch._utils._rebuild_")) {
    return;
  }
  const auto makes = [&](std::string_view kind) {
    return function.find(kind) != std::string::npos;
  };
  throw IoError("it has a tensor that {} makes, but only plain dense ones are read; {}",
                in_quotes(function),
                makes("sparse") ? "call to_dense() before saving"
                : makes("meta") ? "one on the meta device has no data, so leave it out"
                                : "convert it to one before saving");
}

template <class T>
Tensor rank_zero(T number) {
  Tensor tensor = Tensor::allocate({{}, dtype_of<T>});
  *tensor.borrowed_data<T>() = number;
  return tensor;
}

Tensor number_to_tensor(const Value& number) {
  if (const auto* const numpy = std::get_if<NumpyValue>(&number)) {
    return *numpy->tensor;
  }
  if (const auto* const parts = std::get_if<ComplexNumber>(&number)) {
    return rank_zero(std::complex(parts->real, parts->imag));
  }
  return std::holds_alternative<bool>(number)      ? rank_zero(std::get<bool>(number))
         : std::holds_alternative<int64_t>(number) ? rank_zero(std::get<int64_t>(number))
                                                   : rank_zero(std::get<double>(number));
}

constexpr std::string_view rebuild_from_type = "torch._tensor._rebuild_from_type_v2";

}  // namespace

std::optional<Value> TorchVocabulary::call(std::string_view name,
                                           std::span<const Value> arguments) {
  if (name == "torch._utils._rebuild_tensor" || name == "torch._utils._rebuild_tensor_v2") {
    return rebuild_tensor(arguments, /*names_dtype=*/false);
  }
  if (name == "torch._utils._rebuild_tensor_v3") {
    return rebuild_tensor(arguments, /*names_dtype=*/true);
  }
  if (name.starts_with("torch._utils._rebuild_parameter") ||
      (name == "torch.nn.parameter.Parameter" && !arguments.empty())) {
    return rebuild_parameter(arguments);
  }
  if (name == rebuild_from_type) {
    return rebuild_with_attributes(arguments);
  }
  refuse_other_tensors(name);
  const std::optional<Value> numpy = call_numpy(name, arguments, *heap_);
  return numpy ? numpy : call_standard(name, arguments, *heap_);
}

void TorchVocabulary::build(Container& object) {
  build_numpy(object, *heap_);
  build_standard(object);
}

// ("storage", class, key, device, number of elements[, None or (key, offset, number)]), or in the
// old format also ("module", class, file, source).
Value TorchVocabulary::persistent(std::span<const Value> id) {
  constexpr size_t longest_key = 256;
  require_count(id, 2, 6, "a storage");
  const auto kind = as<std::string_view>(id[0], "a storage's id");
  if (kind == "module") {
    return as<Global>(id[1], "a class");
  }
  require_count(id, 5, 6, "a storage");
  const auto key = as<std::string_view>(id[2], "a storage's key");
  if (kind != "storage" || key.size() > longest_key) {
    throw_misplaced("a storage's id");
  }
  const int64_t numel = as_natural(id[4]);
  SavedStorage storage{key, named_type(id[1], &NamedType::storage_class), numel, 0, numel};
  if (id.size() == 6 && !std::holds_alternative<None>(id[5])) {
    const std::span<const Value> part = as_sequence(id[5], "a part of a storage");
    require_count(part, 3, 3, "a part of a storage");
    storage.part_offset = as_natural(part[1]);
    storage.part_numel = as_natural(part[2]);
  }
  storages_.push_back(storage);
  return Object{Kind::storage, storages_.size() - 1};
}

std::map<std::string_view, StoredType> TorchVocabulary::storage_types() const {
  std::map<std::string_view, StoredType> by_key;
  for (const SavedStorage& storage : storages_) {
    by_key.emplace(storage.key, storage.type);
  }
  return by_key;
}

TorchVocabulary::Pending TorchVocabulary::pending_in(const Value& flags) {
  Pending pending;
  if (std::holds_alternative<None>(flags)) {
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
  const StoredType type =
      names_dtype ? named_type(arguments[6], &NamedType::dtype) : storages_[storage].type;
  int64_t offset = 0;
  if (__builtin_add_overflow(storages_[storage].part_offset, as_natural(arguments[1]), &offset)) {
    throw IoError("a tensor's offset overflows 64 bits");
  }
  return add({storage,
              type,
              {as_naturals(arguments[2]), as_naturals(arguments[3]), type.loaded(), offset},
              arguments.size() > 4 && as<bool>(arguments[4], "requires_grad"),
              arguments.size() > flags_at ? pending_in(arguments[flags_at]) : Pending()});
}

// (tensor[, requires_grad[, hooks[, attributes]]])
Value TorchVocabulary::rebuild_parameter(std::span<const Value> arguments) {
  require_count(arguments, 1, 4, "a parameter");
  Value parameter = arguments[0];
  if (container_in(parameter) == nullptr) {  // Otherwise it is of a subclass.
    SavedTensor saved = tensors_[index_of(parameter, Kind::tensor, "a tensor")];
    saved.requires_grad = arguments.size() == 1 || as<bool>(arguments[1], "requires_grad");
    parameter = add(std::move(saved));
  }
  if (arguments.size() < 4) {
    return parameter;
  }
  return heap_->make(Instance{
      .type = "torch.nn.Parameter", .is_known = true, .state = arguments[3], .wrapped = parameter});
}

// (function, class, the function's arguments, attributes)
Value TorchVocabulary::rebuild_with_attributes(std::span<const Value> arguments) {
  require_count(arguments, 4, 4, "a tensor with attributes");
  const std::string_view function = as<Global>(arguments[0], "a function").name;
  const std::span<const Value> its_arguments = as_sequence(arguments[2], "a tuple of arguments");
  if (function == rebuild_from_type) {
    throw_misplaced("a function that makes a tensor");  // It could recurse without end.
  }
  const std::string_view type = as<Global>(arguments[1], "a class").name;
  const std::optional<Value> tensor =
      concerning("class", type, [&] { return call(function, its_arguments); });
  if (!tensor) {
    throw_misplaced("a function that makes a tensor");
  }
  return heap_->make(Instance{
      .type = type, .is_known = type == "torch.Tensor", .state = arguments[3], .wrapped = tensor});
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
    storage = read_storage_(saved.key, stored_bytes({saved.numel}, saved.type), type);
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
    const TensorSpec spec({saved.part_numel}, {1}, saved.type.loaded(), saved.part_offset);
    return SavedTensor{index, saved.type, spec, false};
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

TensorFile TorchVocabulary::contents(const Value& root, StorageReader read_storage,
                                     bool keep_requires_grad) {
  read_storage_ = std::move(read_storage);
  TensorFile file;
  const auto load = [&](const std::string& name, const Value& leaf) {
    const Tensor tensor = concerning("tensor", name, [&] {
      const auto* const object = std::get_if<Object>(&leaf);
      return object != nullptr ? to_tensor(*object, keep_requires_grad) : number_to_tensor(leaf);
    });
    // Some classes have each tensor both as an item and as an attribute.
    if (!file.tensors.emplace(name, tensor).first->second.is_same(tensor)) {
      throw IoError("two of its values would both be named {}", in_quotes(name));
    }
  };
  const auto leave_out = [&](const std::string& name, std::string_view type) {
    file.left_out.push_back({name, std::string(type)});
  };
  flatten(root, *heap_, {load, leave_out});
  return file;
}

}  // namespace strata::detail::pickle

#include <dlpack/dlpack.h>
#include <strata/core/detail/mutex.h>
#include <strata/io/dlpack.h>

#include <algorithm>
#include <memory>
#include <mutex>

// The layout is fixed by the standard, so a Strata built with an older header can still serve
// programs that have a newer one.
#ifndef DLPACK_MAJOR_VERSION
struct DLManagedTensorVersioned {
  struct {
    uint32_t major;
    uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  uint64_t flags;
  DLTensor dl_tensor;
};
#endif

namespace strata {
namespace {

// Older headers lack these too.
constexpr uint8_t bool_code = 6;
/// In the order of `storage_dtypes`.
constexpr std::array<uint8_t, storage_dtypes.size()> float8_codes = {10, 12, 11, 13, 14};
constexpr uint64_t read_only_flag = 1;
constexpr uint32_t major_version = 1;

DLDataType data_type_of(DType dtype) {
  if (is_storage_dtype(dtype)) {
    return {float8_codes.at(std::ranges::find(storage_dtypes, dtype) - storage_dtypes.begin()), 8,
            1};
  }
  const auto code = dtype == DType::boolean    ? int{bool_code}
                    : dtype == DType::uint8    ? kDLUInt
                    : dtype == DType::bfloat16 ? kDLBfloat
                    : is_complex(dtype)        ? kDLComplex
                    : is_floating(dtype)       ? kDLFloat
                                               : kDLInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * element_size(dtype)), 1};
}

DType dtype_from(DLDataType type) {
  if (type.lanes != 1) {
    throw TypeError("from_dlpack: the elements have {} lanes; make the lanes a last dimension",
                    type.lanes);
  }
  for (size_t i = 0; i < detail::dtype_table.size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (const DLDataType ours = data_type_of(dtype);
        ours.code == type.code && ours.bits == type.bits) {
      return dtype;
    }
  }
  constexpr std::array kinds = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  throw TypeError("from_dlpack: the dtype is {}, which Strata lacks; convert it first",
                  type.code < kinds.size()
                      ? fmt::format("{}{}", kinds[type.code], type.bits)
                      : fmt::format("code {} with {} bits", type.code, type.bits));
}

/// Growing would move the elements from under the receiver. Wrapped memory refuses to, so the
/// storage comes to wrap its own.
void pin(const Storage& storage) {
  using Memory = detail::StorageImpl::Memory;
  static detail::Mutex mutex;
  const std::scoped_lock lock(mutex);
  if (storage.impl()->memory == Memory::owned) {
    if (!storage.impl()->holds_data()) {
      // Another storage owns the memory now, and will free it to whichever allocator it came from.
      const Storage owner = Storage::placeholder(storage.bytes());
      storage.on_release([owner] {});
      owner.impl()->attachment = storage.impl()->attachment;
      owner.impl()->data = storage.borrowed_data();
      owner.impl()->memory = Memory::owned;
    }
    storage.impl()->memory = Memory::foreign;
  }
}

template <class Managed>
Managed* lend(const Tensor& tensor) {
  struct Loan {
    Managed managed;
    Storage storage;
    Dims sizes;
    Dims strides;
  };
  if (!tensor.device().is_cpu()) {
    throw ValueError("to_dlpack: argument 'tensor' is on {}; move it to the CPU first",
                     tensor.device());
  }
  auto loan = std::make_unique<Loan>();  // Zeroes the fields that are not set here.
  DLTensor& view = loan->managed.dl_tensor;
  view.data = tensor.raw_data();  // Many receivers ignore `byte_offset`.
  loan->storage = tensor.storage();
  loan->sizes = tensor.sizes();
  loan->strides = tensor.strides();
  view.device = {kDLCPU, 0};
  view.ndim = static_cast<int32_t>(tensor.dim());
  view.dtype = data_type_of(tensor.dtype());
  view.shape = loan->sizes.data();
  view.strides = loan->strides.data();
  pin(loan->storage);
  loan->managed.manager_ctx = loan.get();
  loan->managed.deleter = [](Managed* self) { delete static_cast<Loan*>(self->manager_ctx); };
  return &loan.release()->managed;
}

TensorSpec spec_from(const DLTensor& view) {
  if (view.ndim < 0 || view.ndim > max_rank || (view.ndim > 0 && view.shape == nullptr)) {
    throw ValueError("from_dlpack: the rank is {}; it must be from 0 to {}, with a size for each",
                     view.ndim, max_rank);
  }
  Shape shape;
  for (const int64_t size : std::span(view.shape, view.ndim)) {
    if (size < 0) {
      throw ValueError("from_dlpack: dimension {} has size {}", shape.size(), size);
    }
    shape.push_back(size);
  }
  TensorSpec spec(shape, dtype_from(view.dtype));
  if (view.strides == nullptr || spec.numel() == 0) {
    return spec;
  }
  for (int32_t d = 0; d < view.ndim; ++d) {
    if (view.strides[d] >= 0) {
      spec.strides[d] = view.strides[d];
    } else if (view.shape[d] > 1) {
      throw ValueError(
          "from_dlpack: dimension {} has stride {}, but Strata's strides are never negative; pass "
          "a contiguous copy",
          d, view.strides[d]);
    }
  }
  return spec;
}

template <class Managed>
Managed& require(Managed* managed) {
  if (managed == nullptr) {
    throw ValueError("from_dlpack: argument 'managed' is null");
  }
  return *managed;
}

template <class Managed>
Tensor borrow(Managed& managed) {
  const DLTensor& view = managed.dl_tensor;
  const DLDeviceType device = view.device.device_type;
  if (device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost) {
    throw ValueError("from_dlpack: the tensor is on a device of type {}; move it to the CPU first",
                     static_cast<int>(device));
  }
  auto* const first =
      view.data == nullptr ? nullptr : static_cast<std::byte*>(view.data) + view.byte_offset;
  return from_blob(first, spec_from(view), [owner = &managed](void*) {
    if (owner->deleter != nullptr) {
      owner->deleter(owner);
    }
  });
}

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& tensor) { return lend<DLManagedTensor>(tensor); }

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor) {
  auto* const managed = lend<DLManagedTensorVersioned>(tensor);
  managed->version = {major_version, 0};
  return managed;
}

Tensor from_dlpack(DLManagedTensor* managed) { return borrow(require(managed)); }

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  if (const auto version = require(managed).version; version.major != major_version) {
    throw ValueError("from_dlpack: the tensor has version {}.{} of DLPack, but Strata knows {}.x",
                     version.major, version.minor, major_version);
  }
  if ((managed->flags & read_only_flag) != 0) {
    throw ValueError(
        "from_dlpack: the tensor is read-only, but Strata's can all be written; pass a copy");
  }
  return borrow(*managed);
}

}  // namespace strata

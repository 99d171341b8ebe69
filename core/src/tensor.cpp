#include <strata/core/tensor.h>

#include <algorithm>
#include <cstdint>

#include "object_pool.h"
#include "spare_tensors.h"

namespace strata {

using detail::make_ref;
using detail::TensorImpl;

namespace {

/// What a tensor caches about its spec, and the storage that the spec needs.
struct Measures {
  SymInt numel = 1;
  SymInt bytes;
  bool is_symbolic = false;
  bool is_contiguous = true;
};

[[noreturn]] void refuse(const TensorSpec& spec, std::string_view reason) {
  throw ShapeError("no tensor can have shape {}, strides {} and offset {}: {}", spec.shape,
                   spec.strides, spec.offset, reason);
}

// Sizes that are negative, symbolic or huge: everything that the one quick pass leaves open.
[[gnu::noinline]] Measures measure_with_care(const TensorSpec& spec) {
  if (spec.shape.size() != spec.strides.size()) {
    refuse(spec, "it needs one stride for each size");
  }
  if (spec.dim() > max_rank) {
    refuse(spec, fmt::format("the rank is limited to {}", max_rank));
  }
  bool is_symbolic = false;
  const auto require_natural = [&](SymInt value) {
    is_symbolic = is_symbolic || value.is_symbolic();
    if (!expect(value >= 0)) {
      refuse(spec, "none of them may be negative");
    }
  };
  std::ranges::for_each(spec.shape, require_natural);
  std::ranges::for_each(spec.strides, require_natural);
  require_natural(spec.offset);
  try {
    // An empty tensor must still have a dense form, so that it can be cloned and printed.
    (void)contiguous_strides(spec.shape);
    return {.numel = spec.numel(),
            .bytes = spec.extent() * element_size(spec.dtype),
            .is_symbolic = is_symbolic,
            .is_contiguous = !is_symbolic && spec.is_contiguous()};
  } catch (const ShapeError&) {
    refuse(spec, "its size overflows 64 bits");
  }
}

[[gnu::always_inline]] inline Measures measure(const TensorSpec& spec) {
  int64_t numel = 1;
  int64_t last = spec.offset.word();
  bool is_contiguous = true;
  if (last < 0 || spec.shape.size() != spec.strides.size() || spec.dim() > max_rank) [[unlikely]] {
    return measure_with_care(spec);
  }
  for (size_t d = spec.shape.size(); d-- > 0;) {
    const int64_t size = spec.shape[d].word();
    const int64_t stride = spec.strides[d].word();
    if (stride != numel && size != 1) {
      is_contiguous = false;
    }
    int64_t reach = 0;
    if (size <= 0 || stride < 0 || __builtin_mul_overflow(numel, size, &numel) ||
        __builtin_mul_overflow(size - 1, stride, &reach) ||
        __builtin_add_overflow(last, reach, &last)) [[unlikely]] {
      return measure_with_care(spec);
    }
  }
  if (last >= INT64_MAX / 8) [[unlikely]] {
    return measure_with_care(spec);
  }
  return {.numel = SymInt::from_word(numel),
          .bytes = SymInt::from_word((last + 1) * element_size(spec.dtype)),
          .is_contiguous = is_contiguous};
}

[[gnu::noinline]] void check_within(const TensorSpec& spec, Measures measures,
                                    const Storage& storage) {
  if (measures.is_symbolic && storage.has_data()) {
    refuse(spec, "only a tensor without data can have symbolic sizes");
  }
  // Symbolic extents are checked when the traced program runs, which spares every view a guard.
  if (is_known(measures.bytes > storage.sym_bytes())) {
    refuse(spec, fmt::format("it needs {} bytes of {}, but its storage has {}", measures.bytes,
                             spec.dtype, storage.sym_bytes()));
  }
}

[[gnu::always_inline]] inline Measures measure_within(const TensorSpec& spec,
                                                      const Storage& storage) {
  if (!storage.defined()) [[unlikely]] {
    throw ValueError("a tensor needs a storage; use Storage::placeholder for one without data");
  }
  const Measures measures = measure(spec);
  if (measures.is_symbolic || measures.bytes.word() > storage.sym_bytes().word()) [[unlikely]] {
    check_within(spec, measures, storage);
  }
  return measures;
}

void record(const Measures& measures, TensorImpl& impl) {
  impl.numel = measures.numel;
  impl.is_symbolic = measures.is_symbolic;
  impl.is_contiguous = measures.is_contiguous;
}

bool is_short(const TensorSpec& spec) { return spec.shape.size() <= Shape::inline_capacity; }

void assign_short(TensorSpec& to, const TensorSpec& from) {
  to.shape.assign_short(from.shape);
  to.strides.assign_short(from.strides);
  to.offset = from.offset;
  to.dtype = from.dtype;
  to.is_number = from.is_number;
}

[[gnu::noinline, gnu::flatten]] Tensor allocate_afresh(const TensorSpec& spec, Device device) {
  const Measures measures = measure(spec);
  auto impl = make_ref<TensorImpl>([&] { return spec; },
                                   Storage::allocate(measures.bytes.word(), device), device.key());
  record(measures, *impl);
  return Tensor(std::move(impl));
}

[[gnu::noinline]] Tensor allocate_guarded(const TensorSpec& spec, Device device) {
  return Tensor::allocate({guard(spec.shape), guard(spec.strides), spec.dtype, spec.offset.guard()},
                          device);
}

[[gnu::noinline, gnu::flatten]] Tensor allocate_afresh_like(const TensorImpl& model,
                                                            int64_t bytes) {
  auto impl = make_ref<TensorImpl>(model, Storage::allocate(bytes), Key::cpu);
  impl->spec.offset = 0;
  impl->spec.is_number = false;
  return Tensor(std::move(impl));
}

[[gnu::noinline]] Tensor allocate_dense(const TensorSpec& spec) {
  return Tensor::allocate(spec.like(spec.dtype));
}

[[gnu::noinline, gnu::flatten]] void destroy_in_full(TensorImpl* impl) noexcept {
  if (impl->wrapper) {
    impl->wrapper->let_go(*impl);
  }
  // Only a tensor that was held back for its history may yet be a spare.
  if (!impl->autograd || impl->base || impl->wrapper) {
    delete impl;
    return;
  }
  impl->autograd = {};
  impl->history_version.store(0, std::memory_order_relaxed);
  if (!detail::keep_as_spare(impl)) {
    delete impl;
  }
}

[[noreturn]] void refuse_view(KeySet transforms) {
  throw ValueError(
      "make_view: the tensor belongs to a {} transform, which would not see the view; use "
      "as_strided()",
      transforms);
}

}  // namespace

// NOLINTNEXTLINE(misc-new-delete-overloads): the sized form is the matching one.
void* TensorImpl::operator new(size_t bytes) {
  void* const block = detail::PooledObjects::reuse(bytes);
  return block != nullptr ? block : detail::pool_allocate(bytes);
}

void TensorImpl::operator delete(void* block, size_t bytes) noexcept {
  detail::PooledObjects::free(block, bytes);
}

[[gnu::flatten]] void TensorImpl::destroy(TensorImpl* impl) noexcept {
  if (impl->autograd || impl->wrapper || impl->base || !detail::keep_as_spare(impl)) {
    destroy_in_full(impl);
  }
}

[[gnu::flatten]] Tensor::Tensor(TensorSpec spec, Storage storage, KeySet extra_keys) {
  const Measures measures = measure_within(spec, storage);
  const KeySet keys = extra_keys | storage.device().key();
  impl_ = make_ref<TensorImpl>([&] { return std::move(spec); }, std::move(storage), keys);
  record(measures, *impl_);
}

[[gnu::flatten]] Tensor Tensor::allocate(const TensorSpec& spec, Device device) {
  const Measures measures = measure(spec);
  if (measures.is_symbolic) [[unlikely]] {
    return allocate_guarded(spec, device);
  }
  TensorImpl* const spare =
      device.is_cpu() && is_short(spec) ? detail::take_spare(measures.bytes.word()) : nullptr;
  if (spare == nullptr) {
    return allocate_afresh(spec, device);
  }
  record(measures, *spare);
  assign_short(spare->spec, spec);
  return Tensor(detail::Ref<TensorImpl>::adopt(spare));
}

[[gnu::flatten]] Tensor Tensor::allocate_like(const Tensor& model) {
  const TensorImpl& source = model.impl();
  if (!source.is_contiguous) [[unlikely]] {
    return allocate_dense(source.spec);
  }
  const int64_t bytes = source.numel.word() * element_size(source.spec.dtype);
  TensorImpl* const spare = is_short(source.spec) ? detail::take_spare(bytes) : nullptr;
  if (spare == nullptr) {
    return allocate_afresh_like(source, bytes);
  }
  record({.numel = source.numel, .bytes = {}}, *spare);
  assign_short(spare->spec, source.spec);
  spare->spec.offset = 0;
  spare->spec.is_number = false;
  return Tensor(detail::Ref<TensorImpl>::adopt(spare));
}

Tensor Tensor::from_number(const Scalar& value) {
  TensorSpec spec({}, value.exact_dtype());
  spec.is_number = true;
  Tensor number = allocate(spec);
  visit_any_dtype(number.dtype(), [&]<class T>(std::type_identity<T>) {
    *number.borrowed_data<T>() = value.to<T>();
  });
  return number;
}

Tensor Tensor::make_view(const TensorSpec& spec) const {
  return make_view_from([&] { return spec; });
}

[[gnu::flatten]] void Tensor::finish_view(TensorImpl& view) const {
  const TensorImpl& source = impl();
  if (const KeySet transforms = source.keys & transform_keys; !transforms.empty()) [[unlikely]] {
    refuse_view(transforms);
  }
  record(measure_within(view.spec, source.storage), view);
  view.spec.is_number = false;
  if (source.wrapper) {
    view.wrapper = source.wrapper;
  }
}

[[gnu::flatten]] Tensor Tensor::shallow_copy() const {
  auto copy = make_ref<TensorImpl>(impl(), storage(), keys() - Key::autograd);
  copy->wrapper = impl().wrapper;
  return Tensor(std::move(copy));
}

void Tensor::rebind(TensorSpec spec, Storage storage) const {
  const Measures measures = measure_within(spec, storage);
  if (storage.device() != device()) {
    throw ValueError("a tensor on {} cannot move to a storage on {}", device(), storage.device());
  }
  record(measures, impl());
  impl().spec = std::move(spec);
  impl().storage = std::move(storage);
}

void Tensor::throw_undefined() {
  throw ValueError(
      "the tensor is undefined: it was default-constructed or moved from, or is an "
      "absent gradient");
}

void Tensor::throw_no_dims(int64_t index) {
  throw ShapeError("argument 'dim' is {}, but a tensor of rank 0 has no dimensions", index);
}

Tensor from_blob(void* data, TensorSpec spec, Deleter deleter) {
  if (reinterpret_cast<uintptr_t>(data) % static_cast<uintptr_t>(element_size(spec.dtype)) != 0) {
    throw ValueError("from_blob: argument 'data' is {}, which is not aligned for {}", data,
                     spec.dtype);
  }
  const int64_t bytes = measure(spec).bytes.guard();
  Tensor tensor(std::move(spec), Storage::wrap(data, bytes));
  if (deleter) {  // Last, so that a failure above frees nothing.
    tensor.storage().impl()->deleter = std::make_unique<Deleter>(std::move(deleter));
  }
  return tensor;
}

}  // namespace strata

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/DLConvertor.h>
#include <strata/dispatch/key_scope.h>
#include <strata/io/dlpack.h>

#include <algorithm>
#include <memory>
#include <mutex>

#include "allocator.h"
#include "call.h"
#include "runtimes.h"

// DLPack cannot say that two tensors share a storage, so what crosses is each storage, once, as a
// vector of bytes. Tensors are then laid over it with their own strides and offsets.
namespace strata::bridge {
namespace {

/// Unlike `to_dlpack`, this does not expose the storage: the loan ends with the call.
c10::Storage lend_storage(const Storage& storage) {
  struct Loan {
    Storage storage;
    int64_t bytes;
    int64_t stride;
    DLManagedTensor managed = {
        .dl_tensor = {.data = storage.borrowed_data(),
                      .device = {kDLCPU, 0},
                      .ndim = 1,
                      .dtype = {kDLUInt, 8, 1},
                      .shape = &bytes,
                      .strides = &stride,
                      .byte_offset = 0},
        .manager_ctx = this,
        .deleter = [](DLManagedTensor* self) { delete static_cast<Loan*>(self->manager_ctx); }};
  };
  auto loan = std::make_unique<Loan>(storage, storage.bytes(), 1);
  c10::Storage lent = at::fromDLPack(&loan.release()->managed).storage();
  lent.unsafeGetStorageImpl()->set_allocator(&shared_allocator());
  lent.unsafeGetStorageImpl()->set_resizable(true);
  return lent;
}

Storage borrow_storage(const c10::Storage& storage) {
  const TensorSpec bytes({static_cast<int64_t>(storage.nbytes())}, DType::uint8);
  return from_dlpack(at::toDLPack(tensor_over(storage, bytes))).storage();
}

/// A loan for good exposes the storage, and keeps it from moving.
void lend_for_good(const Storage& storage) {
  const CleanStateScope outside_the_kernel;
  DLManagedTensor* const loan = to_dlpack(Tensor({{storage.bytes()}, DType::uint8}, storage));
  loan->deleter(loan);
}

class CpuCrossing final : public Crossing {
 public:
  CpuCrossing() = default;
  CpuCrossing(const CpuCrossing&) = delete;
  CpuCrossing& operator=(const CpuCrossing&) = delete;

  /// The stack must be gone by now, so that what libtorch still holds is what the kernel has kept.
  ~CpuCrossing() override {
    tensors_.clear();
    for (const SharedStorage& shared : storages_) {
      if (shared.theirs.use_count() > 1 && shared.ours.bytes() > 0 && is_in_place(shared)) {
        lend_for_good(shared.ours);
      }
    }
  }

  /// Brings back what the kernel did to its arguments, other than storing elements.
  void update_arguments(const Op& op) {
    for (const SharedStorage& shared : storages_) {
      if (!is_in_place(shared)) {  // It was resized.
        const auto bytes = static_cast<int64_t>(shared.theirs.nbytes());
        shared.ours.grow(bytes);
        std::copy_n(static_cast<const std::byte*>(shared.theirs.data()), bytes,
                    shared.ours.borrowed_data());
      }
    }
    for (const auto& [ours, theirs] : tensors_) {
      // Even if the schema is silent, so that backward notices.
      if (!theirs.is_inference() && theirs._version() != 0) {
        ours.storage().note_write(op.full_name().c_str());
      }
      auto [spec, storage] = locate(theirs);
      spec.is_number = ours.spec().is_number;
      if (storage != ours.storage() || !identical(spec, ours.spec())) {
        ours.rebind(std::move(spec), std::move(storage));
      }
    }
  }

 private:
  struct SharedStorage {
    Storage ours;
    c10::Storage theirs;
  };

  struct SharedTensor {
    Tensor ours;
    at::Tensor theirs;
  };

  static bool is_in_place(const SharedStorage& shared) {
    return shared.theirs.data() == shared.ours.borrowed_data();
  }

  [[nodiscard]] c10::Device device() const override { return c10::kCPU; }

  at::Tensor send(const Tensor& tensor) override {
    for (const auto& [ours, theirs] : tensors_) {
      if (ours.is_same(tensor)) {
        return theirs;
      }
    }
    (void)tensor.borrowed_raw_data();  // Throws if it has none.
    auto shared = std::ranges::find(storages_, tensor.storage(), &SharedStorage::ours);
    if (shared == storages_.end()) {
      shared = storages_.insert(shared, {tensor.storage(), lend_storage(tensor.storage())});
    }
    tensors_.push_back({tensor, tensor_over(shared->theirs, tensor.spec())});
    return tensors_.back().theirs;
  }

  Tensor receive(const at::Tensor& tensor) override {
    for (const auto& [ours, theirs] : tensors_) {
      if (theirs.is_same(tensor)) {
        return ours;
      }
    }
    // libtorch may leave a conjugation, a negation or the zeros of a tensor, for whoever reads it.
    const bool is_lazy = tensor.is_conj() || tensor.is_neg() || tensor._is_zerotensor();
    auto [spec, storage] = locate(is_lazy ? tensor.clone() : tensor);
    tensors_.push_back({Tensor(std::move(spec), std::move(storage)), tensor});
    return tensors_.back().ours;
  }

  std::pair<TensorSpec, Storage> locate(const at::Tensor& tensor) {
    TensorSpec spec = spec_of(tensor);
    if (!tensor.is_cpu()) {
      throw ValueError("a result is on libtorch's device {}, but must be on the CPU",
                       tensor.device().str());
    }
    const c10::Storage& storage = tensor.storage();
    const auto bytes = static_cast<int64_t>(storage.nbytes());
    for (const auto& [ours, theirs] : storages_) {
      if (theirs.unsafeGetStorageImpl() == storage.unsafeGetStorageImpl()) {
        return {std::move(spec), ours};
      }
    }
    // `from_blob` makes a storage of its own over memory that may be an argument's.
    for (const auto& [ours, theirs] : storages_) {
      const auto start = static_cast<int64_t>(reinterpret_cast<uintptr_t>(storage.data()) -
                                              reinterpret_cast<uintptr_t>(theirs.data()));
      if (bytes > 0 && start >= 0 && start <= ours.bytes() - bytes &&
          start % element_size(spec.dtype) == 0) {
        spec.offset += start / element_size(spec.dtype);
        return {std::move(spec), ours};
      }
    }
    Storage ours = bytes == 0 ? Storage::allocate(0) : storage_behind(storage.data_ptr());
    storages_.push_back({ours.defined() ? ours : borrow_storage(storage), storage});
    return {std::move(spec), storages_.back().ours};
  }

  std::vector<SharedStorage> storages_;
  std::vector<SharedTensor> tensors_;
};

/// Has a kernel that is given no generator follow Strata's default one.
void seed_default_generator(Arguments args) {
  if (std::ranges::count(args, Value::Kind::generator, &Value::kind) == 0) {
    at::Generator generator = at::detail::getDefaultCPUGenerator();
    const std::scoped_lock lock(generator.mutex());
    generator.set_current_seed(draw_seed(default_generator()));
  }
}

}  // namespace

Values call_on_cpu(const Op& op, Arguments args, const StackFunction& function) {
  const ThreadCountScope threads;
  const SharedAllocation allocation;
  if (op.has_tag(Tag::random)) {
    seed_default_generator(args);
  }
  try {
    CpuCrossing crossing;
    torch::jit::Stack stack = crossing.to_stack(op.schema().arguments, args);
    function(stack);
    crossing.update_arguments(op);
    return crossing.from_stack(op.schema().results, stack);
  } catch (const c10::Error& error) {
    throw TorchError(fmt::format("{}: {}", op, error.what_without_backtrace()));
  }
}

}  // namespace strata::bridge

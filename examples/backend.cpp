// A backend made outside the library: a key, a device, an allocator, four kernels, and a fallback
// that runs every other operator on CPU. The device is pretended, so its memory is the host's, but
// only `transfer` and the device's own kernels touch it. An MLP trains there as it does on CPU.

#include <strata/strata.h>

#include <atomic>
#include <cstring>
#include <new>

using namespace strata;

namespace {

const Device npu(claim_key("npu", KeyPlace::backend));

/// Where a real backend would call its driver.
void transfer(void* to, const void* from, size_t bytes) {
  if (bytes > 0) {
    std::memcpy(to, from, bytes);
  }
}

struct NpuAllocator final : DeviceAllocator {
  void* allocate(size_t bytes, Device /*device*/) override {
    void* const buffer = ::operator new(bytes, std::align_val_t{storage_alignment}, std::nothrow);
    if (buffer != nullptr) {
      ++allocations;
      live_bytes += bytes;
    }
    return buffer;
  }
  void free(void* buffer, size_t bytes, Device /*device*/) noexcept override {
    live_bytes -= bytes;
    ::operator delete(buffer, std::align_val_t{storage_alignment});
  }
  void copy(void* to, const void* from, size_t bytes, Device /*device*/) override {
    transfer(to, from, bytes);
  }

  std::atomic<size_t> allocations = 0;
  std::atomic<size_t> live_bytes = 0;
};

/// Host twins of the device's tensors, for one call. Whole storages are copied, once each, so the
/// twins have the strides and offsets of their originals, and overlap as they do.
class Twins {
 public:
  Tensor to_host(const Tensor& tensor) {
    if (tensor.device().is_cpu()) {
      return tensor;
    }
    for (const auto& [original, twin] : tensors_) {
      if (original.is_same(tensor)) {
        return twin;
      }
    }
    const Storage storage = twin_of(tensor.storage(), Device());
    return tensors_.emplace_back(tensor, Tensor(tensor.spec(), storage)).second;
  }

  /// The call may have resized the twin, as `resize_` does.
  void write_back(const Tensor& tensor) {
    if (const Tensor twin = to_host(tensor); !twin.is_same(tensor)) {
      const Storage storage = twin_of(twin.storage(), tensor.device());
      storage.grow(twin.storage().bytes());
      transfer(storage.data(), twin.storage().data(), twin.storage().bytes());
      tensor.rebind(twin.spec(), storage);
    }
  }

  /// A twin comes back as its original, and a view of a twin as a view of the original.
  Tensor from_host(const Tensor& result, Device device) {
    for (const auto& [original, twin] : tensors_) {
      if (twin.is_same(result)) {
        return original;
      }
    }
    return device.is_cpu() ? result : Tensor(result.spec(), twin_of(result.storage(), device));
  }

 private:
  /// The other of the pair that `storage` is in, which is made on `device` if need be.
  Storage twin_of(const Storage& storage, Device device) {
    for (const auto& [first, second] : storages_) {
      if (storage == first || storage == second) {
        return storage == first ? second : first;
      }
    }
    const Storage twin = Storage::allocate(storage.bytes(), device);
    transfer(twin.data(), storage.data(), storage.bytes());
    return storages_.emplace_back(storage, twin).second;
  }

  std::vector<std::pair<Tensor, Tensor>> tensors_;
  std::vector<std::pair<Storage, Storage>> storages_;
};

/// Runs a call on CPU. New results go to the device that it names, else to `device`.
Values run_on_cpu(const Op& op, Arguments args, Device device) {
  Twins twins;
  Values on_host = map_tensors(args, [&](const Tensor& tensor) { return twins.to_host(tensor); });
  for (Value& argument : on_host) {
    if (argument.kind() == Value::Kind::device) {
      device = std::exchange(argument, Device()).as<Device>();
    }
  }
  const Values results = op.call(on_host);
  for (size_t i = 0; i < args.size(); ++i) {
    if (op.schema().arguments[i].is_written()) {
      for_each_tensor(args.subspan(i, 1), [&](const Tensor& tensor) { twins.write_back(tensor); });
    }
  }
  return map_tensors(results, [&](const Tensor& each) { return twins.from_host(each, device); });
}

/// Tensors of rank 0 may come from CPU, since that is how numbers arrive, unless they are written.
void refuse_mixed_devices(const Op& op, Arguments args) {
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter& parameter = op.schema().arguments[i];
    for_each_tensor(args.subspan(i, 1), [&](const Tensor& tensor) {
      if (tensor.device() != npu && (tensor.dim() > 0 || parameter.is_written())) {
        throw ValueError("argument '{}' is on {}, but the call runs on {}; move it with to()",
                         parameter.name, tensor.device(), npu);
      }
    });
  }
}

Values npu_fallback(const Op& op, Arguments args) {
  // In a call such as `zeros_like(on_cpu, npu)`, the tensor is only a model.
  if (!op.schema().find_argument("device")) {
    refuse_mixed_devices(op, args);
  }
  return run_on_cpu(op, args, npu);
}

/// Nothing is left to do, since a filling kernel's results come from the device's allocator.
void empty_strided_npu(const Shape&, const Shape&, std::optional<DType>, std::optional<Layout>,
                       std::optional<Device>, std::optional<bool>, Tensor& /*out*/) {}

/// The one operator that crosses devices. With `empty_strided` it gives the backend `to`.
Values copy_npu(const Op& op, Arguments args) {
  const auto& self = args[0].as<Tensor>();
  const auto& src = args[1].as<Tensor>();
  if (self.dtype() != src.dtype() || self.sizes() != src.sizes() || !self.is_contiguous() ||
      !src.is_contiguous() || self.shares_storage(src)) {
    return run_on_cpu(op, args, self.device());
  }
  transfer(self.raw_data(), src.raw_data(), self.numel() * element_size(self.dtype()));
  return {self};
}

/// The device computes in float32, and leaves the other dtypes to the fallback. `compute` is given
/// a result made from the operator's shape rule, which has checked the arguments.
auto float32_kernel(void (*compute)(Arguments, const Tensor& out)) {
  return [compute](const Op& op, Arguments args) -> Values {
    refuse_mixed_devices(op, args);
    ShapeContext context(op);
    const auto spec = std::get<TensorSpec>(op.result_specs(context, args)[0]);
    if (spec.dtype != DType::float32) {
      return run_on_cpu(op, args, npu);
    }
    const Tensor out = Tensor::allocate(spec, npu);
    compute(args, out);
    return {out};
  };
}

void mm_npu(Arguments args, const Tensor& out) {
  const auto a = args[0].as<Tensor>().accessor<const float, 2>();
  const auto b = args[1].as<Tensor>().accessor<const float, 2>();
  const int64_t depth = args[0].as<Tensor>().size(1);
  const auto product = out.accessor<float, 2>();
  for (int64_t i = 0; i < out.size(0); ++i) {
    for (int64_t j = 0; j < out.size(1); ++j) {
      float total = 0;
      for (int64_t k = 0; k < depth; ++k) {
        total += a[i][k] * b[k][j];
      }
      product[i][j] = total;
    }
  }
}

void relu_npu(Arguments args, const Tensor& out) {
  // A pointwise result is dense, in whichever order of dimensions.
  auto* const first = out.copy_(args[0].as<Tensor>()).data<float>();
  std::transform(first, first + out.numel(), first, [](float x) { return x < 0 ? 0 : x; });
}

Library make_backend() {
  Library lib("aten", Library::Kind::implementation);
  lib.extend("empty_strided").kernel(npu.key(), empty_strided_npu);
  lib.extend("copy_").kernel(npu.key(), copy_npu);
  lib.extend("mm").kernel(npu.key(), float32_kernel(mm_npu));
  lib.extend("relu").kernel(npu.key(), float32_kernel(relu_npu));
  lib.fallback(npu.key(), npu_fallback);
  return lib;
}

// From here on, nothing knows which device it runs on.

/// Learns which quadrant a point lies in. Gives the first and last losses, then the parameters.
std::vector<Tensor> train(Device device) {
  manual_seed(0);
  const Tensor points = randn({128, 2}, device);
  const Tensor labels =
      2 * gt(points.select(1, 0), 0).to(DType::int64) + gt(points.select(1, 1), 0);
  std::vector<Tensor> parameters;
  for (const Shape& shape : {Shape{16, 2}, Shape{16}, Shape{4, 16}, Shape{4}}) {
    parameters.push_back((0.3 * randn(shape, device)).requires_grad_());
  }
  nn::Adam optimiser(parameters, {.lr = 0.02});
  std::vector<Tensor> losses;
  for (int step = 0; step < 100; ++step) {
    const Tensor hidden = relu(linear(points, parameters[0], parameters[1]));
    const Tensor loss = cross_entropy_loss(linear(hidden, parameters[2], parameters[3]), labels);
    optimiser.zero_grad();
    loss.backward();
    optimiser.step();
    losses.push_back(loss.detach());
  }
  parameters.insert(parameters.begin(), {losses.front(), losses.back()});
  return parameters;
}

/// The kinds of call that a fallback can get wrong, and the layers that come for free.
std::vector<Tensor> awkward_calls(Device device) {
  const Tensor grid = arange(12, {DType::float32, device}).view({3, 4});
  const Tensor column = grid.select(1, 2);
  column.mul_(-1).add_(100);                    // A write through a view reaches its base,
  grid.slice(0, 1).copy_(grid.slice(0, 0, 2));  // also where the arguments overlap.
  const Tensor grown = empty({0}, device);
  add_out(resize_(grown, {3, 4}), grid, column.unsqueeze(1)).sub_(1);
  const std::vector<Tensor> halves = grid.split(2, 1);
  halves[1].div_(4);
  const auto squared = [](const Tensor& x) { return x * x; };
  return {vmap(squared)(grid),
          map(squared, grid),
          trace(squared, grid)(grid)[0],
          grid,
          column,
          grown,
          cat({halves[1], halves[0]}, 1),
          relu(grid.t() - 5),
          mm(grid.to(DType::int64), grid.t().to(DType::int64)),
          nonzero(gt(grid, 4)),
          full_like(ones({2}), 7, device),
          zeros({0, 3}, device) + 1};
}

bool agrees_with_cpu(std::string_view name, std::vector<Tensor> (*program)(Device)) {
  const std::vector<Tensor> expected = program(Device());
  const std::vector<Tensor> actual = program(npu);
  for (size_t i = 0; i < actual.size(); ++i) {
    const auto difference =
        actual[i].device() != npu
            ? fmt::format("it is on {}", actual[i].device())
            : describe_difference(actual[i].to(Device()), expected[i], Tolerance{1e-4, 1e-5});
    if (difference) {
      fmt::print("{}: result {} is not as on CPU: {}\n", name, i, *difference);
      return false;
    }
  }
  fmt::print("{}: the same on {} as on CPU\n", name, npu);
  return true;
}

bool learns() {
  const std::vector<Tensor> results = train(npu);
  const auto first = results[0].item<double>();
  const auto last = results[1].item<double>();
  fmt::print("The loss on {} falls from {:.3f} to {:.3f}\n", npu, first, last);
  return last < first / 10;
}

bool refuses_mixed_devices() {
  try {
    (void)(ones({2}, npu) + ones({2}));
  } catch (const ValueError& error) {
    fmt::print("{}\n", error.what());
    return true;
  }
  return false;
}

}  // namespace

int main() {
  const auto allocator = std::make_shared<NpuAllocator>();
  set_allocator(npu.key(), allocator);
  const Library backend = make_backend();

  // It cannot read the device's memory, but holds the backend to what the schemas say of aliasing.
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  const bool works = learns() && agrees_with_cpu("Training", train) &&
                     agrees_with_cpu("Views, writes, lists and factories", awkward_calls) &&
                     refuses_mixed_devices();
  fmt::print("{} allocations on {}, of which {} bytes are live\n", allocator->allocations.load(),
             npu, allocator->live_bytes.load());
  return works && allocator->allocations > 0 && allocator->live_bytes == 0 ? 0 : 1;
}

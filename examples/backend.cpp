// A backend made outside the library: a key, a runtime, two kernels, and the fallback that runs
// every other operator on CPU. The device is pretended, so its memory is the host's, but only the
// runtime and the device's own kernels touch it. An MLP trains there as it does on CPU.

#include <fmt/ranges.h>
#include <strata/strata.h>

#include <cstring>
#include <new>

using namespace strata;

namespace {

const Device npu(claim_key("npu", KeyPlace::backend));

/// Where a real backend would call its driver. One with streams derives from `DeviceRuntime`.
struct NpuRuntime final : SynchronousRuntime {
  [[nodiscard]] int device_count() const override { return 1; }
  void* allocate(size_t bytes, Device /*device*/) override {
    return ::operator new(bytes, std::align_val_t{storage_alignment}, std::nothrow);
  }
  void free(void* buffer, size_t /*bytes*/, Device /*device*/) noexcept override {
    ::operator delete(buffer, std::align_val_t{storage_alignment});
  }
  void copy(void* to, Device /*to_device*/, const void* from, Device /*from_device*/, size_t bytes,
            Stream /*stream*/) override {
    std::memcpy(to, from, bytes);
  }
};

/// The device computes in float32, and leaves the other dtypes to the fallback. `compute` is given
/// a result made from the operator's shape rule, which has checked the arguments.
auto float32_kernel(void (*compute)(Arguments, const Tensor& out)) {
  return [compute](const Op& op, Arguments args) -> Values {
    ShapeContext context(op);
    const auto spec = std::get<TensorSpec>(op.result_specs(context, args)[0]);
    if (spec.dtype != DType::float32) {
      return cpu_fallback(op, args);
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
  Library lib = register_backend(npu.key(), std::make_unique<NpuRuntime>());
  lib.extend("mm").kernel(npu.key(), float32_kernel(mm_npu));
  lib.extend("relu").kernel(npu.key(), float32_kernel(relu_npu));
  lib.fallback(npu.key(), cpu_fallback);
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

bool trains_as_on_cpu() {
  const std::vector<Tensor> expected = train(Device());
  const FallbackCounter fallbacks;
  const std::vector<Tensor> actual = train(npu);
  fmt::print("The loss on {} falls from {:.3f} to {:.3f}\n", npu, actual[0].item<double>(),
             actual[1].item<double>());
  fmt::print("These calls fell back to CPU: {}\n", fallbacks.counts());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (const auto difference =
            describe_difference(actual[i].to(Device()), expected[i], Tolerance{1e-4, 1e-5})) {
      fmt::print("Result {} is not as on CPU: {}\n", i, *difference);
      return false;
    }
  }
  return actual[1].item<double>() < actual[0].item<double>() / 10;
}

}  // namespace

int main() {
  const Library backend = make_backend();

  // It holds the backend to what the schemas promise.
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  const bool works = trains_as_on_cpu();
  const MemoryStats memory = memory_stats(npu);
  fmt::print("{} held {} bytes at most, and holds {} now\n", npu, memory.peak_bytes_in_use,
             memory.bytes_in_use);
  return works && memory.peak_bytes_in_use > 0 && memory.bytes_in_use == 0 ? 0 : 1;
}

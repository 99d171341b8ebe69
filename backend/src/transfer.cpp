#include "transfer.h"

#include <strata/core/detail/runtimes.h>
#include <strata/core/device_memory.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <cstring>

#include "runs.h"

namespace strata::backend {
namespace {

/// Up to so many copies of bytes are quicker than a kernel and a buffer for it.
constexpr int64_t few_runs = 4;
/// Beyond so many, a trip through the host is quicker.
constexpr int64_t many_runs = 1024;

void enqueue(const Tensor& to, const Tensor& from, const Runs& runs, Stream stream) {
  const Device device = stream.device();
  const DeviceScope scope(device);
  DeviceRuntime* const runtime = find_runtime(device.key());
  DeviceAllocator* const allocator =
      detail::allocator_of((to.device() == device ? to : from).storage());
  const auto bytes = static_cast<size_t>(runs.bytes_each());
  runs.for_each([&](int64_t to_offset, int64_t from_offset) {
    std::byte* const target = to.borrowed_raw_data() + to_offset;
    const std::byte* const source = from.borrowed_raw_data() + from_offset;
    if (runtime != nullptr) {
      runtime->copy(target, to.device(), source, from.device(), bytes, stream);
    } else if (allocator != nullptr) {
      allocator->copy(target, source, bytes, device);
    } else {
      std::memcpy(target, source, bytes);
    }
  });
}

/// A copy from or to the host. Pinned memory can be left to it, as its allocator then waits.
void enqueue_with_host(const Tensor& to, const Tensor& from, const Runs& runs, bool non_blocking) {
  const Tensor& on_host = to.device().is_cpu() ? to : from;
  const Stream stream = current_stream((to.device().is_cpu() ? from : to).device());
  if (non_blocking && is_pinned(on_host)) {
    record_stream(on_host, stream);
    enqueue(to, from, runs, stream);
    return;
  }
  try {
    enqueue(to, from, runs, stream);
  } catch (...) {
    stream.synchronize();  // Earlier runs still use the host's memory.
    throw;
  }
  stream.synchronize();
}

bool copy_by_kernel(const Tensor& to, const Tensor& from) {
  DeviceRuntime* const runtime = find_runtime(to.device().key());
  const DeviceScope scope(to.device());
  return runtime != nullptr && runtime->copy_strided(to, from, current_stream(to.device()));
}

Runs runs_between(const Tensor& to, const Tensor& from) {
  return Runs::exact(to.spec(), from.spec());
}

bool takes_runs(const Tensor& to, const Tensor& from, int64_t most) {
  return to.dtype() == from.dtype() && runs_between(to, from).count() <= most;
}

TensorSpec packed_spec(const Tensor& tensor) { return tensor.spec().like(tensor.dtype()); }

/// Waits for the elements of `from`, and gives them with the same strides.
Tensor fetched(const Tensor& from) {
  Tensor twin = Tensor::allocate({from.sym_sizes(), from.sym_strides(), from.dtype()});
  Downloads downloads;
  downloads.add(twin, from);
  downloads.wait();
  return twin;
}

void upload(const Tensor& to, const Tensor& from, bool non_blocking) {
  Tensor source = from;
  // The caller may change pageable memory as soon as the call returns.
  if (!takes_runs(to, from, few_runs) || (non_blocking && !is_pinned(from))) {
    source = copy_(allocate_pinned(packed_spec(to), non_blocking ? to.device() : Device()), from);
  }
  if (!takes_runs(to, source, few_runs) && find_runtime(to.device().key()) != nullptr) {
    const Tensor packed = Tensor::allocate(packed_spec(to), to.device());
    enqueue_with_host(packed, source, runs_between(packed, source), non_blocking);
    if (!copy_by_kernel(to, packed)) {
      enqueue(to, packed, runs_between(to, packed), current_stream(to.device()));
    }
    if (!non_blocking) {
      current_stream(to.device()).synchronize();
    }
    return;
  }
  enqueue_with_host(to, source, runs_between(to, source), non_blocking);
}

void download(const Tensor& to, const Tensor& from, bool non_blocking) {
  if (takes_runs(to, from, few_runs)) {
    enqueue_with_host(to, from, runs_between(to, from), non_blocking);
    return;
  }
  const Tensor packed = Tensor::allocate(packed_spec(to), from.device());
  if (!copy_by_kernel(packed, from)) {
    copy_(to, fetched(from));
  } else if (takes_runs(to, packed, few_runs)) {
    enqueue_with_host(to, packed, runs_between(to, packed), non_blocking);
  } else {
    copy_(to, fetched(packed));
  }
}

void copy_within_device(const Tensor& to, const Tensor& from) {
  if (to.shares_storage(from)) {
    if (!identical(to.spec(), from.spec())) {
      const Tensor apart = Tensor::allocate(packed_spec(to), to.device());
      copy_within_device(apart, from);
      copy_within_device(to, apart);
    }
    return;
  }
  if (!takes_runs(to, from, 1) && copy_by_kernel(to, from)) {
    return;
  }
  if (takes_runs(to, from, many_runs)) {
    enqueue(to, from, runs_between(to, from), current_stream(to.device()));
  } else {
    upload(to, fetched(from), true);
  }
}

/// The source's stream copies, between the earlier and the later work of the target's.
void copy_between_peers(const Tensor& to, const Tensor& from) {
  const Tensor target = to.spec().is_dense() ? to : Tensor::allocate(packed_spec(to), to.device());
  Tensor source = from;
  if (!takes_runs(target, from, few_runs)) {
    source = Tensor::allocate(packed_spec(target), from.device());
    copy_within_device(source, from);
  }
  const Stream sender = current_stream(from.device());
  const Stream receiver = current_stream(to.device());
  sender.wait_stream(receiver);
  enqueue(target, source, runs_between(target, source), sender);
  receiver.wait_stream(sender);
  if (!target.is_same(to)) {
    copy_within_device(to, target);
  }
}

}  // namespace

Downloads::~Downloads() {
  try {
    wait();
  } catch (...) {  // NOLINT(bugprone-empty-catch): another exception is on its way.
  }
}

void Downloads::add(const Tensor& to, const Tensor& from) {
  if (from.numel() == 0) {
    return;
  }
  const Stream stream = current_stream(from.device());
  if (std::ranges::find(streams_, stream) == streams_.end()) {
    streams_.push_back(stream);
  }
  targets_.push_back(to);
  enqueue(to, from, Runs::covering(from.spec()), stream);
}

void Downloads::wait() {
  while (!streams_.empty()) {
    const Stream stream = streams_.back();
    streams_.pop_back();
    stream.synchronize();
  }
}

void transfer(const Tensor& to, const Tensor& from, bool non_blocking) {
  if (to.numel() == 0) {
    return;
  }
  const Tensor source = expand(from, to.sym_sizes());
  if (from.device().is_cpu()) {
    upload(to, source, non_blocking);
  } else if (to.device().is_cpu()) {
    download(to, source, non_blocking);
  } else if (to.device() == from.device()) {
    copy_within_device(to, source);
  } else if (to.device().key() == from.device().key()) {
    copy_between_peers(to, source);
  } else {
    upload(to, fetched(source), non_blocking);
  }
}

}  // namespace strata::backend

#pragma once

#include <c10/core/Allocator.h>
#include <strata/core/storage.h>

namespace strata::bridge {

/// libtorch's allocator for CPU, from the first use on. It serves `Storage::allocate` to a thread
/// in a `SharedAllocation`, and libtorch's own memory to any other.
[[nodiscard]] c10::Allocator& shared_allocator();

/// While it lasts, the tensors that libtorch makes on this thread lie in Strata's storages. So they
/// come back as they are, and opcheck's guards and poison cover them.
class SharedAllocation {
 public:
  SharedAllocation();
  ~SharedAllocation();
  SharedAllocation(const SharedAllocation&) = delete;
  SharedAllocation& operator=(const SharedAllocation&) = delete;

 private:
  bool was_sharing_;
};

/// The storage that was made for `data`, or an undefined one.
[[nodiscard]] Storage storage_behind(const c10::DataPtr& data);

}  // namespace strata::bridge

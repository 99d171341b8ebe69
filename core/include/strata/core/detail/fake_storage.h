#pragma once

#include <strata/core/shape_env.h>
#include <strata/core/tensor.h>

#include <string>
#include <utility>
#include <vector>

namespace strata {

/// What marks a storage as fake.
struct FakeStorage final : Attachment {
  /// The symbols that a call such as `nonzero` gave for one view, at one version.
  struct Answer {
    std::string question;
    TensorSpec spec;
    uint64_t version;
    std::vector<Scalar> symbols;
  };

  explicit FakeStorage(ShapeEnv shape_env) : env(std::move(shape_env)) {}

  [[nodiscard]] std::string describe() const override { return "fake"; }
  [[nodiscard]] std::string why_no_data() const override {
    return "it is fake, as tensors are in FakeMode and while tracing, so it has sizes but no "
           "elements; compute with operators, and use item() for a number";
  }

  /// Keeps the symbols in its tensors' sizes alive.
  ShapeEnv env;
  /// Stands in for a real storage that nobody converted, and that a write would not reach.
  bool is_read_only = false;
  /// A write to it was functionalized, which fixed the tensors that see that write.
  bool has_fixed_aliases = false;
  /// A call made it, so it shares memory with no other on any run.
  bool is_fresh = false;

  /// Its bytes at `constant_version`, if they are known.
  Storage constant;
  uint64_t constant_version = 0;
  std::vector<Answer> answers;
};

/// Null unless `storage` is fake.
[[nodiscard]] inline FakeStorage* as_fake(const Storage& storage) {
  return dynamic_cast<FakeStorage*>(storage.impl()->attachment.get());
}

/// The elements of a fake as a real tensor, which must not be written. Undefined if not known.
[[nodiscard]] inline Tensor constant_of_fake(const Tensor& tensor) {
  const FakeStorage* const fake = tensor.has_data() ? nullptr : as_fake(tensor.storage());
  if (fake == nullptr || !fake->constant.defined() || tensor.impl().is_symbolic ||
      fake->constant_version != tensor.storage().version() ||
      tensor.spec().extent().word() * element_size(tensor.dtype()) > fake->constant.bytes()) {
    return {};
  }
  return {tensor.spec(), fake->constant};
}

[[nodiscard]] inline Storage make_fake_storage(const ShapeEnv& env, SymInt bytes, Device device) {
  Storage storage = Storage::placeholder(bytes, device);
  storage.impl()->attachment = detail::make_ref<FakeStorage>(env);
  return storage;
}

}  // namespace strata

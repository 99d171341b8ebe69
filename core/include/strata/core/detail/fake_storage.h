#pragma once

#include <strata/core/shape_env.h>
#include <strata/core/tensor.h>

#include <utility>

namespace strata {

/// What marks a storage as fake.
struct FakeStorage final : Attachment {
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
};

/// Null unless `storage` is fake.
[[nodiscard]] inline FakeStorage* as_fake(const Storage& storage) {
  return dynamic_cast<FakeStorage*>(storage.impl()->attachment.get());
}

[[nodiscard]] inline Storage make_fake_storage(const ShapeEnv& env, SymInt bytes, Device device) {
  Storage storage = Storage::placeholder(bytes, device);
  storage.impl()->attachment = detail::make_ref<FakeStorage>(env);
  return storage;
}

}  // namespace strata

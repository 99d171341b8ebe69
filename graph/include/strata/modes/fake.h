#pragma once

#include <strata/core/shape_env.h>
#include <strata/core/tree.h>
#include <strata/dispatch/mode.h>

#include <unordered_map>
#include <utility>

#pragma GCC visibility push(default)

namespace strata {

struct FakeOptions {
  /// Whether a size or number that depends on data becomes a new symbol. Otherwise asking for one
  /// throws DataDependentError, which says where the shape rule was registered.
  bool allows_unbacked = true;
};

/// Runs shape rules in the place of kernels. Its results are *fake*: they have the sizes, strides,
/// offset, dtype, device and aliasing of the real ones, and no data.
///
///     FakeMode fake;
///     ModeScope scope(fake);
///     Tensor y = matmul(empty({1 << 20, 4096}), empty({4096, 4096}));  // Allocates nothing.
///
/// A real tensor may be read as if it were fake, but not written. Sizes may be symbols of
/// `shape_env()`, and a size or number that depends on data becomes a new one. Fakes stay usable
/// after the scope has ended, where factories make real tensors again.
class FakeMode final : public Mode {
 public:
  explicit FakeMode(ShapeEnv env = {}, FakeOptions options = {});
  ~FakeMode() override;

  Values handle(const Op& op, Arguments args) override;

  /// The same with `rule` in the place of the operator's shape rule, for its own kernel at this
  /// key.
  Values handle(const Op& op, Arguments args, const ShapeRule& rule);

  /// A fake for each tensor in a tree, which requires grad if the tensor does. Tensors that share a
  /// storage give fakes that do, and one tensor always gives the same fake. The mode keeps the real
  /// tensors alive.
  template <class Tree>
  [[nodiscard]] Tree from_real(Tree real) {
    return tree_map([this](const Tensor& tensor) { return convert(tensor); }, std::move(real));
  }

  [[nodiscard]] const ShapeEnv& shape_env() const { return env_; }

 private:
  [[nodiscard]] Tensor convert(const Tensor& real);
  [[nodiscard]] Storage fake_storage_of(const Tensor& tensor);
  [[nodiscard]] Value make_result(const Op& op, Arguments args, size_t index, ResultSpec& spec);

  ShapeEnv env_;
  FakeOptions options_;
  /// Each real storage or tensor, with its fake.
  std::unordered_map<const void*, std::pair<Storage, Storage>> storages_;
  std::unordered_map<const void*, std::pair<Tensor, Tensor>> tensors_;
};

[[nodiscard]] inline bool is_fake(const Tensor& tensor) {
  return tensor.defined() && tensor.keys().has(Key::fake);
}

}  // namespace strata

#pragma GCC visibility pop

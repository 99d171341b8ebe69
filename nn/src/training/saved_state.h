#pragma once

#include <strata/core/tensor_map.h>
#include <strata/nn/state_error.h>

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// State as tensors by name, in which a double, an int64_t or a bool is a tensor of rank 0.
namespace strata::nn {

/// No mode sees it, so it is real also among fakes.
template <Element T>
[[nodiscard]] Tensor saved_number(T value) {
  Tensor tensor = Tensor::allocate({{}, dtype_of<T>});
  *tensor.borrowed_data<T>() = value;
  return tensor;
}

/// Takes saved state apart, and notes all that is wrong with it. Read into copies, call `finish`,
/// and only then change anything.
class StateReader {
 public:
  explicit StateReader(const TensorMap& state) : state_(state) {}

  /// Leaves `value` alone, and gives false, if there is a fault.
  template <Element T>
  bool read(const std::string& key, T& value) {
    const Tensor saved = find(key, {}, dtype_of<T>);
    if (saved.defined()) {
      value = saved.to_vector<T>()[0];
    }
    return saved.defined();
  }

  void read_count(const std::string& key, int64_t& count, int64_t most = INT64_MAX - 1);

  /// For what is saved only so that state of another kind is refused.
  template <Element T>
  void match(const std::string& key, T own) {
    if (T saved = own; read(key, saved) && saved != own) {
      faults_.push_back(fmt::format("different: {:?} is {}, but must be {}", key, saved, own));
    }
  }

  /// Undefined if there is a fault. With `converts`, any floating dtype will do, and so will
  /// one complex dtype for the other.
  [[nodiscard]] Tensor find(const std::string& key, const Shape& shape, DType dtype,
                            bool converts = false);

  /// Notes a ValueError from `checks` as a fault.
  void check(std::string_view key, const std::function<void()>& checks);

  /// Throws StateError if there was a fault, or a key that nothing asked for.
  void finish(std::string_view owner);

 private:
  const TensorMap& state_;
  std::set<std::string> asked_;
  std::vector<std::string> faults_;
};

}  // namespace strata::nn

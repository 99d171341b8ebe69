#pragma once

#include <gmock/gmock.h>
#include <strata/strata.h>
#include <strata/testing/matchers.h>
#include <strata/torch/extension.h>

#include <filesystem>

namespace strata {

/// The build folder, in whose bin/ this program lies.
inline std::filesystem::path build_folder() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
}

inline std::string extension_path(const std::string& name) {
  return build_folder() / "lib" / ("lib" + name + "_extension.so");
}

/// The first result.
inline Tensor result_of(const std::string& op, std::initializer_list<Value> args) {
  return get_op(op).call(args)[0].as<Tensor>();
}

class WithKinds : public ::testing::Test {
 protected:
  const TorchExtension kinds{extension_path("kinds")};
  const Tensor x = tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}}, DType::float32);
};

}  // namespace strata

#pragma once

#include <fmt/ranges.h>
#include <strata/core/tensor_map.h>
#include <strata/io/detail/elements.h>
#include <strata/io/detail/zip.h>
#include <strata/kernels/factories.h>

#include <filesystem>
#include <functional>
#include <random>

#include "memory_cap.h"
#include "scratch_folder.h"
#include "support.h"

namespace strata {

inline std::string contents_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

/// The path of a file in the tests' own data/, whose README says how it was made.
inline std::string fixture(std::string_view name) {
  return fmt::format(STRATA_TEST_DATA "/{}", name);
}

/// The values as they lie in memory.
template <class T>
std::string raw(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

inline std::string repeated(std::string_view piece, size_t count) {
  std::string text;
  text.reserve(piece.size() * count);
  for (size_t i = 0; i < count; ++i) {
    text += piece;
  }
  return text;
}

/// The name, dtype, shape and bytes of each tensor, so that maps can be compared exactly.
inline std::string fingerprint(const TensorMap& tensors) {
  std::string text;
  for (const auto& [name, value] : tensors) {
    const Tensor block = detail::row_major_on_host(value);
    const auto bytes = detail::bytes_of(block);
    text +=
        fmt::format("{}: {}{} {:02x}\n", name, value.dtype(), value.sizes(),
                    fmt::join(reinterpret_cast<const uint8_t*>(bytes.data()),
                              reinterpret_cast<const uint8_t*>(bytes.data()) + bytes.size(), ""));
  }
  return text;
}

/// Every dtype, and the shapes and strides that writers get wrong.
inline TensorMap awkward_tensors() {
  const Tensor grid = arange(12).view({3, 4});
  const Tensor weight = tensor({1.5, -2.0}).requires_grad_();
  TensorMap tensors = {{"scalar", grid[1][1]},
                       {"empty", zeros({0, 3})},
                       {"transposed", grid.t()},
                       {"stepped", grid.slice(1, 1, 4, 2)},
                       {"expanded", grid[2].expand({2, 4})},
                       {"weight", weight},
                       {"tied", weight},
                       {"computed", weight.expand({2, 2})},
                       {"größe/\"1\"", grid[0]}};
  for (const DType dtype : all_dtypes) {
    tensors[std::string(to_string(dtype))] = arange(3).to(dtype);
  }
  return tensors;
}

/// For the tests of a format: `load` reads bytes by way of a file.
class FileTest : public ::testing::Test {
 protected:
  using Loader = std::function<TensorMap(const std::string&)>;

  explicit FileTest(Loader loader) : loader_(std::move(loader)) {}

  [[nodiscard]] TensorMap load(const std::string& bytes) const {
    std::filesystem::remove(path);  // Some file systems sync a file that is overwritten.
    return loader_(folder.write("sample", bytes));
  }

  /// The bytes of a zip archive with these entries.
  [[nodiscard]] std::string zipped(
      const std::map<std::string, std::string>& entries,
      detail::ZipWriter::Method method = detail::ZipWriter::Method::stored) const {
    detail::ZipWriter zip(method);
    for (const auto& [name, text] : entries) {
      zip.add(name, text);
    }
    zip.save(path);
    return contents_of(path);
  }

  /// The refusal must also take little memory.
  void expect_refusal(const std::string& bytes, const std::string& words) const {
    const MemoryCap cap;
    EXPECT_THAT([&] { return load(bytes); }, Fails<IoError>("cannot load '" + path + "': ", words));
  }

  void expect_refusal_of_every_truncation(const std::string& bytes) const {
    for (size_t size = 0; size < bytes.size(); ++size) {
      expect_refusal(bytes.substr(0, size), "");
    }
  }

  /// Changes each byte in turn. The file must be refused in printable words, or else pass `check`.
  void damage_every_byte(const std::string& bytes,
                         const std::function<void(const TensorMap&)>& check, size_t begin = 0,
                         size_t end = SIZE_MAX) const {
    std::mt19937 random(bytes.size());
    for (size_t at = begin; at < std::min(end, bytes.size()); ++at) {
      for (const uint64_t mask : {uint64_t{1} << (random() % 8), 1 + (random() % 255)}) {
        SCOPED_TRACE(fmt::format("byte {} ^ {}", at, mask));
        std::string damaged = bytes;
        damaged[at] = static_cast<char>(damaged[at] ^ mask);
        try {
          check(load(damaged));
        } catch (const IoError& error) {
          const std::string_view message = error.what();
          EXPECT_THAT(message, ::testing::HasSubstr(path));
          EXPECT_TRUE(std::ranges::all_of(message.substr(message.find("': ")),
                                          [](char c) { return c >= ' ' && c <= '~'; }));
        }
      }
    }
  }

  ScratchFolder folder;
  std::string path = folder.path() + "/sample";

 private:
  Loader loader_;
};

}  // namespace strata

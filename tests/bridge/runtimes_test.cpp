#include <dlfcn.h>

#include <thread>

#include "extensions.h"

namespace strata {
namespace {

using ::testing::HasSubstr;

using Runtimes = WithKinds;

RuntimeBinding binding_for(std::string_view file_name) {
  for (const RuntimeBinding& binding : runtime_bindings()) {
    if (binding.library.find(file_name) != std::string::npos) {
      return binding;
    }
  }
  throw ValueError("{} calls neither OpenMP nor oneDNN", file_name);
}

void with_threads(int count, const std::function<void()>& body) {
  std::thread([&] {
    set_num_threads(count);
    body();
    EXPECT_EQ(num_threads(), count);
  }).join();
}

TEST_F(Runtimes, EachSideKeepsToItsOwnOneDnnAndEachLibraryToOneOpenMp) {
  for (const auto& [library, openmp, onednn] : runtime_bindings()) {
    fmt::print("{}: OpenMP from '{}', oneDNN from '{}'\n", library, openmp, onednn);
  }
  const RuntimeBinding ours = binding_for("libstrata.so");
  EXPECT_THAT(ours.onednn, HasSubstr("libdnnl.so"));
  // Strata sets the size of oneDNN's teams, so those two must share a runtime.
  EXPECT_EQ(binding_for(ours.onednn).openmp, ours.openmp);

  // libtorch's oneDNN is inside it, where nothing can reach it or take its place.
  const RuntimeBinding theirs = binding_for("libtorch_cpu.so");
  EXPECT_EQ(theirs.onednn, "");
  EXPECT_NE(theirs.openmp, "");
  void* const libtorch = dlopen(theirs.library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  ASSERT_NE(libtorch, nullptr);
  EXPECT_EQ(dlsym(libtorch, "dnnl_primitive_execute"), nullptr);
  dlclose(libtorch);
}

TEST_F(Runtimes, TheCallersThreadCountGovernsEveryLoop) {
  const auto teams = [] { return get_op("heavy::team_sizes").call({})[0].as<Dims>(); };
  for (const int count : {4, 1, 3}) {
    with_threads(count, [&] { EXPECT_EQ(teams(), (Dims{count, count, count})); });
  }
  with_threads(1, [&] {
    for (const int count : {1, 4, 2, 1}) {
      set_num_threads(count);
      EXPECT_EQ(teams(), (Dims{count, count, count}));
      EXPECT_THAT(result_of("heavy::threaded_sum", {arange(1000).to(DType::float64)}),
                  HasValues(499500));
    }
  });
}

// Small integers make every order of summation exact.
TEST_F(Runtimes, ThreadedProductsOnBothSidesAreRightInTurnAndAtOnce) {
  const auto small = [](const Shape& shape) { return randint(-3, 4, shape).to(DType::float32); };
  const Tensor a = small({192, 160});
  const Tensor b = small({160, 224});
  const Tensor image = small({4, 16, 20, 20});
  const Tensor filters = small({32, 16, 3, 3});
  const Tensor product = mm(a.to(DType::float64), b.to(DType::float64)).to(DType::float32);
  const Tensor features =
      conv2d(image.to(DType::float64), filters.to(DType::float64)).to(DType::float32);
  const auto take_turns = [&] {
    set_num_threads(3);
    for (int round = 0; round < 4; ++round) {
      EXPECT_TRUE(equal(result_of("heavy::mm", {a, b}), product));
      EXPECT_TRUE(equal(mm(a, b), product));
      EXPECT_TRUE(equal(result_of("heavy::conv", {image, filters}), features));
      EXPECT_TRUE(equal(conv2d(image, filters), features));
    }
  };
  const std::jthread first(take_turns);
  const std::jthread second(take_turns);
}

// Both oneDNNs export the code that sets up their general product, under one name.
TEST_F(Runtimes, EachOneDnnSetsUpItsOwnProduct) {
  const auto small = [](const Shape& shape) { return randint(-3, 4, shape).to(DType::float32); };
  const Tensor x = small({8, 784});
  const Tensor weight = small({256, 784});
  const Tensor product = mm(x.to(DType::float64), weight.t().to(DType::float64)).to(DType::float32);
  EXPECT_TRUE(equal(linear(x, weight, zeros({256})), product));
  EXPECT_TRUE(equal(result_of("heavy::linear", {x, weight}), product));

  const Tensor image = small({2, 6, 9, 9});
  const Tensor filters = small({6, 3, 5, 5});
  EXPECT_TRUE(equal(result_of("heavy::grouped_conv", {image, filters}),
                    conv2d(image, filters, {}, {1, 1}, {0, 0}, {1, 1}, 2)));
}

// A refused library stays in the process, so each of these has one of its own.
void expect_refusal(const std::string& name, const std::string& words) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto load = [&] {
    try {
      (void)TorchExtension(extension_path(name));
    } catch (const PluginError& error) {
      fmt::print(stderr, "{}\n", error.what());
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(load(), ::testing::ExitedWithCode(0), words);
}

TEST_F(Runtimes, ALibraryThatWouldGetAnotherOneDnnIsRefused) {
  expect_refusal("uses_other_onednn", "its call of dnnl_version would go to");
}

TEST_F(Runtimes, ALibraryThatWouldMixOpenMpRuntimesIsRefused) {
  const bool has_two = binding_for("libstrata.so").openmp != binding_for("libtorch_cpu.so").openmp;
  expect_refusal("mixed_openmp", has_two ? "its threads would mistake" : "defined no operator");
}

}  // namespace
}  // namespace strata

#include "on_device.h"
#include "scratch_folder.h"

namespace strata {
namespace {

using DeviceGenerators = OnTestDevice;

TEST_F(DeviceGenerators, AreSeededTogetherAndAdvanceApart) {
  manual_seed(5);
  const Tensor first = host(rand({8}, peer));
  EXPECT_EQ(default_generator().state(), (Generator::State{5, 0}));
  EXPECT_EQ(default_generator(gpu).state(), (Generator::State{5, 0}));
  EXPECT_GT(default_generator(peer).state().counter, 0U);
  EXPECT_THAT(rand({8}), IsClose(first));
  EXPECT_THAT(host(rand({8}, peer)), IsClose(rand({8})));
  EXPECT_EQ(default_generator(Device()), default_generator());
}

TEST_F(DeviceGenerators, AGivenGeneratorServesAnyDevice) {
  manual_seed(0);
  EXPECT_THAT(host(normal_(empty({8}, gpu), 0, 1, Generator(3))),
              IsClose(normal_(empty({8}), 0, 1, Generator(3))));
  EXPECT_EQ(default_generator(gpu).state().counter, 0U);
}

TEST_F(DeviceGenerators, CheckpointReplaysTheDrawsOfEachDevice) {
  const auto noisy = [&](const Tensor& x) {
    return x * rand_like(x) * rand({16}).to(gpu) * rand({16}, peer).to(gpu);
  };
  const Tensor x = ones({16}, gpu).requires_grad_();
  const Tensor y = checkpoint(noisy, x);
  const Generator::State after = default_generator(gpu).state();
  y.sum().backward();
  EXPECT_THAT(host(x.grad()), IsClose(host(y)));
  EXPECT_EQ(default_generator(gpu).state(), after);
}

TEST_F(DeviceGenerators, ABodysBackwardReplaysItsDraws) {
  const Tensor x = ones({3, 8}, gpu).requires_grad_();
  const Tensor y = map([](const Tensor& row) { return row * rand_like(row); }, x);
  y.sum().backward();
  EXPECT_THAT(host(x.grad()), IsClose(host(y)));
}

TEST_F(DeviceGenerators, VmapRewindsTheDevicesForASharedDraw) {
  Library lib("seam_random");
  const auto jitter = lib.define<Tensor(const Tensor&)>("jitter(Tensor x) -> Tensor")
                          .default_kernel([](const Tensor& x) { return x + rand_like(x); })
                          .shape(same_as_input)
                          .tag(Tag::random);
  const auto f = [&](const Tensor& x) { return jitter(x); };
  const Tensor y = host(vmap(f, {.randomness = Randomness::same})(zeros({2, 8}, gpu)));
  EXPECT_THAT(y[0], IsClose(y[1]));
}

TEST_F(DeviceGenerators, ATrainingCheckpointResumesThem) {
  const ScratchFolder folder;
  const nn::Checkpoint progress{{"random", default_generator()}};
  manual_seed(9);
  (void)rand({8}, gpu);
  progress.save(folder.path() + "/progress.safetensors");
  const Tensor on_gpu = host(rand({8}, gpu));
  const Tensor on_peer = host(rand({8}, peer));
  manual_seed(1);
  progress.load(folder.path() + "/progress.safetensors");
  EXPECT_THAT(host(rand({8}, gpu)), IsClose(on_gpu));
  EXPECT_THAT(host(rand({8}, peer)), IsClose(on_peer));
}

TEST_F(DeviceGenerators, ACheckpointWaitsForABackendThatRegistersLater) {
  struct TwoDevices final : SynchronousRuntime {
    [[nodiscard]] int device_count() const override { return 2; }
    void* allocate(size_t /*bytes*/, Device /*device*/) override { return nullptr; }
    void free(void* /*buffer*/, size_t /*bytes*/, Device /*device*/) noexcept override {}
    void copy(void* /*to*/, Device /*to_device*/, const void* /*from*/, Device /*from_device*/,
              size_t /*bytes*/, Stream /*stream*/) override {}
  };
  const nn::Checkpoint progress{{"random", default_generator()}};
  manual_seed(9);
  TensorMap saved = progress.state_dict();
  saved["random.late:0.seed"] = tensor(int64_t{4});
  saved["random.late:0.counter"] = tensor(int64_t{50});
  manual_seed(1);
  progress.load_state_dict(saved);
  EXPECT_EQ(progress.state_dict().at("random.late:0.counter").item<int64_t>(), 50);
  // A backend stays for good, and would then serve the pinned memory of later tests.
  const auto resumes = [] {
    const Key late = claim_key("late", KeyPlace::backend);
    const Library lib = register_backend(late, std::make_unique<TwoDevices>());
    return default_generator(Device(late, 0)).state() == Generator::State{4, 50} &&
           default_generator(Device(late, 1)).state() == Generator::State{9, 0};
  };
  EXPECT_EXIT(std::_Exit(resumes() ? 0 : 1), ::testing::ExitedWithCode(0), "");
  manual_seed(1);
  EXPECT_FALSE(progress.state_dict().contains("random.late:0.counter"));
}

}  // namespace
}  // namespace strata

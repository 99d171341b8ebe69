// Calls on a stack of 64 KiB, such as a fiber has. One that overflows it ends the program.
#include <gmock/gmock.h>
#include <pthread.h>
#include <strata/core/detail/sanitizers.h>
#include <strata/core/detail/stack.h>
#include <strata/strata.h>
#include <strata/testing/op_database.h>

#include <array>
#include <functional>

#include "scratch_folder.h"
#include "small_model.h"
#include "support.h"

namespace strata {
namespace {

void on_small_stack(std::function<void()> function) {
  // Sanitizers pad each frame, and keep their own state on the stack.
  constexpr bool is_sanitized = detail::has_address_sanitizer || detail::has_thread_sanitizer;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{is_sanitized ? 4096 : 64} << 10);
  pthread_attr_setguardsize(&attributes, size_t{1} << 20);  // So that no frame steps over it.
  const auto run = [](void* given) -> void* {
    EXPECT_NO_THROW((*static_cast<std::function<void()>*>(given))());
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &function), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

/// The gradient is by the first floating tensor, since some later ones have none.
void call_with_gradients(const Op& op, const Sample& sample, bool has_gradient) {
  const bool differentiates = has_gradient && !op.schema().is_mutating();
  std::vector<Tensor> inputs;
  const Values args =
      map_tensors(op.schema().bind(sample.args, sample.keywords), [&](const Tensor& x) {
        return differentiates && inputs.empty() && is_floating(x.dtype()) && !x.spec().is_number
                   ? inputs.emplace_back(x.detach().requires_grad_())
                   : x;
      });
  for_each_tensor(op.call(args), [&](const Tensor& y) {
    if (y.requires_grad()) {
      (void)gradients(y, inputs, ones_like(y), {.retain_graph = true});
    }
  });
}

TEST(SmallStack, HoldsEachOperatorInTheDatabaseAndItsGradient) {
  for (const OpEntry& entry : op_entries()) {
    for (const DType dtype : entry.dtypes) {
      Sampler sampler(dtype);
      const Samples samples = entry.samples(sampler);
      on_small_stack([&] {
        SCOPED_TRACE(fmt::format("{} in {}", entry.op, dtype));
        for (const Sample& sample : samples) {
          call_with_gradients(get_op(entry.op), sample, entry.supports.gradient);
        }
      });
    }
  }
}

TEST(SmallStack, HoldsLoopsThatUseBuffersAndOneDnn) {
  on_small_stack([] {
    for (const DType dtype : {DType::bfloat16, DType::float32, DType::float64}) {
      const Tensor x = ones({520, 520}, dtype);
      EXPECT_EQ(max(x.sum(0)).item<double>(), 520);
      EXPECT_EQ(min(x.t() + ones({520}, DType::int8)).item<double>(), 2);
      EXPECT_EQ(min(addmm(x, x.t(), x, 0, 2)).item<double>(), 1040);
      EXPECT_EQ(min(mm(x.narrow(0, 0, 64), x.t())).item<double>(), 520);
      const Tensor images = ones({2, 32, 12, 12}, dtype).requires_grad_();
      conv2d(images, ones({32, 32, 3, 3}, dtype).requires_grad_()).sum().backward();
      EXPECT_EQ(max(images.grad()).item<double>(), 32 * 9);
    }
  });
}

TEST(SmallStack, HoldsTrainingTransformsExportAndFiles) {
  const ScratchFolder folder;
  on_small_stack([&] {
    SmallModel model;
    const Tensor images = randn({4, 3, 8, 8});
    nn::AdamW optimizer(model.parameters(), {.lr = 1e-4});
    model(images).sum().backward();
    optimizer.step();
    model.eval();
    const auto loss = [&](const Tensor& image) { return model(image.unsqueeze(0)).sum(); };
    EXPECT_EQ(vmap(grad(loss))(images).sizes(), images.sizes());

    const std::string path = folder.path() + "/model.pt2";
    save_program(export_program(model, {.dynamic = {{images, 0, "batch"}}}, images), path);
    ExportedProgram program = load_program(path);
    use_plans(program);
    const NoGradScope no_grad;
    EXPECT_THAT(Tensor(program(images)), IsClose(model(images), Tolerance{1e-4, 1e-4}));
  });
}

TEST(SmallStack, IsLeftForALargeOneThatPassesExceptionsOn) {
  on_small_stack([] {
    int total = 0;
    detail::with_large_stack([&] {
      std::array<volatile char, 128 << 10> room{};
      room.back() = 1;
      total = room.front() + room.back();
    });
    EXPECT_EQ(total, 1);
    EXPECT_THAT([] { detail::with_large_stack([] { throw ValueError("from afar"); }); },
                Fails<ValueError>("from afar"));
  });
}

}  // namespace
}  // namespace strata

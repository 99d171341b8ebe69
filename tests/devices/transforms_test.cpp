// What graphs, transforms and modes make of pending copies, streams and mixed devices.
#include <strata/core/wrapper.h>

#include "devices/on_device.h"
#include "export/models.h"

namespace strata {
namespace {

class Asynchrony : public ::testing::Test {
 protected:
  /// Other values each time, so that a reused block does not happen to hold the right ones.
  [[nodiscard]] Tensor filled(double value) const { return full({2, 2}, value, gpu); }

  Device gpu = test_device();
  /// Schema-check copies arguments to the host, which would hide a missing wait.
  CleanStateScope without_modes;
};

Tensor start_download(const Tensor& x) { return (x * 2).to(Device(), /*non_blocking=*/true); }

Tensor square_on_host(const Tensor& x) {
  const Tensor on_host = start_download(x);
  current_stream(x.device()).synchronize();
  return on_host * on_host;
}

auto IsFilledWith(double value) { return IsClose(full({2, 2}, value)); }

TEST_F(Asynchrony, AGraphWaitsForItsDownloads) {
  EXPECT_THAT(checkpoint(square_on_host, filled(1)), IsFilledWith(4));
  EXPECT_THAT(map(square_on_host, filled(2)), IsFilledWith(16));
  EXPECT_THAT(trace(square_on_host, filled(0))(filled(3)), IsFilledWith(36));
  models::Custom module([](models::Custom&, const Tensor& x) { return square_on_host(x); });
  EXPECT_THAT(Tensor(export_program(module, filled(0))(filled(4))), IsFilledWith(64));
}

TEST_F(Asynchrony, AGraphWaitsForItsUploads) {
  const auto upload_and_clear = [&](const Tensor& source) {
    Tensor there = source.to(gpu, /*non_blocking=*/true);
    synchronize(gpu);
    source.fill_(0);
    return there;
  };
  const Tensor source = pin_memory(full({2, 2}, 5.0), gpu);
  EXPECT_THAT(trace(upload_and_clear, source)(source), IsFilledWith(5));
}

TEST_F(Asynchrony, LoopsAndTransformsReadNoPendingResult) {
  EXPECT_THAT(map(start_download, filled(11)), IsFilledWith(22));
  const auto step = [](const Tensor& carry, const Tensor& row) {
    return std::pair(carry + 1, start_download(row));
  };
  EXPECT_THAT(scan(step, zeros({}, gpu), filled(12)).second, IsFilledWith(24));
  EXPECT_THAT(vmap(start_download, {.chunk_size = 1})(filled(13)), IsFilledWith(26));
  const auto by_rows = [](const Tensor& target, const Tensor& x) {
    target[0].copy_(x[0], /*non_blocking=*/true);
    target[1].copy_(x[1], /*non_blocking=*/true);
    return x * 1;
  };
  const Tensor target = pin_memory(zeros({2, 2}), gpu);
  (void)functionalize(by_rows)(target, filled(14));
  EXPECT_THAT(target, IsFilledWith(14));
}

TEST_F(Asynchrony, ModesReadNoPendingResult) {
  NanFinder finder;
  SchemaCheckMode checker;
  double value = 20;
  for (Mode* const mode : std::initializer_list<Mode*>{&finder, &checker}) {
    const Tensor x = filled(++value);
    const ModeScope scope(*mode);
    EXPECT_THAT(start_download(x), IsFilledWith(2 * value));
  }
}

TEST_F(Asynchrony, TheTapeAndAutocastLeaveACopyPending) {
  const Tensor x = filled(31).requires_grad_();
  const int64_t waits = test_device_stats().host_synchronizations;
  Tensor on_host;
  {
    Autocast autocast(DType::bfloat16);
    const ModeScope scope(autocast);
    on_host = start_download(x);
  }
  EXPECT_EQ(test_device_stats().host_synchronizations, waits);
  synchronize(gpu);
  (on_host * on_host).sum().backward();
  EXPECT_THAT(x.grad(), IsOnDeviceAndClose(full({2, 2}, 248.0)));
}

TEST_F(Asynchrony, MemoryThatASideStreamReadsOutlivesAWrapper) {
  for (const bool overwrites : {false, true}) {
    const auto f = [&](const Tensor& x) {
      const Stream main = current_stream(gpu);
      const Stream side(gpu);
      Tensor a = x * 2;
      Tensor y;
      side.wait_stream(main);
      {
        const StreamScope scope(side);
        y = overwrites ? a.mul_(3) * 1 : a * 3;
      }
      record_stream(a, side);
      a = Tensor();
      const Tensor in_its_place = x * 100;
      main.synchronize();
      main.wait_stream(side);
      record_stream(y, main);
      return y + 1;
    };
    EXPECT_THAT(vmap(f)(filled(1)), IsFilledWith(7));
    EXPECT_THAT(functionalize(f)(filled(2)), IsFilledWith(13));
    EXPECT_THAT(vjp(f, filled(3)).first, IsFilledWith(19));
    const auto [result, tangent] = jvp(f, filled(4), filled(5));
    EXPECT_THAT(result, IsFilledWith(25));
    EXPECT_THAT(tangent, IsFilledWith(30));
  }
}

TEST_F(Asynchrony, RecordStreamReachesAPrimalAndItsTangent) {
  const Stream side(gpu);
  Tensor primal = filled(1);
  Tensor tangent = filled(2);
  const auto record = [&](const Tensor& x) {
    record_stream(x, side);
    return x * 1;
  };
  (void)jvp(record, primal, tangent);
  side.wait_stream(current_stream(gpu));
  Tensor sum;
  {
    const StreamScope scope(side);
    sum = primal + tangent;
  }
  primal = tangent = Tensor();
  std::vector<Tensor> in_their_places(16);
  std::ranges::generate(in_their_places, [&] { return filled(100); });
  current_stream(gpu).synchronize();
  side.synchronize();
  EXPECT_THAT(sum, IsFilledWith(3));
}

TEST_F(Asynchrony, RecordStreamRefusesAUsersWrapper) {
  const Tensor wrapper = make_wrapper(claim_key("Opaque", KeyPlace::below_autograd),
                                      {{2}, DType::float32}, std::make_unique<Attachment>(), gpu);
  EXPECT_THAT([&] { record_stream(wrapper, Stream(gpu)); }, Fails<ValueError>("of its state"));
}

TEST_F(Asynchrony, PinningCopiesUnderATransformAsItDoesOutside) {
  const auto bump = [&](const Tensor& x) { return pin_memory(x, gpu).add_(1); };
  const Tensor plain = zeros({2, 2});
  EXPECT_THAT(functionalize(bump)(plain), IsFilledWith(1));
  EXPECT_THAT(vmap(bump)(plain), IsFilledWith(1));
  EXPECT_THAT(trace(bump, plain)(plain), IsFilledWith(1));
  EXPECT_THAT(plain, IsFilledWith(0));
  const Tensor pinned = pin_memory(plain, gpu);
  (void)functionalize(bump)(pinned);
  (void)vmap(bump)(pinned);
  EXPECT_THAT(pinned, IsFilledWith(2));
}

TEST(CpuScalarsInTransforms, DerivativesLieOnTheDevice) {
  expect_cpu_results([](Device device) {
    const Tensor x = tensor({1.0, 2.0, 3.0}, device);
    const auto shift = [&](const Tensor& s) { return x + s; };
    const auto wave = [&](const Tensor& s) { return sin(x * s) + atan2(s, x); };
    const Tensor s = tensor(2.0);
    return std::vector{jvp(shift, s, tensor(1.0)).second, jvp(wave, s, tensor(1.0)).second,
                       jacfwd(wave)(s),
                       hessian([&](const Tensor& at) { return wave(at).sum(); })(s).to(device)};
  });
}

TEST(CpuScalarsInTransforms, ABatchOfThemActsAsEachWould) {
  expect_cpu_results([](Device device) {
    const Tensor rows = tensor({{1.0, -2.0, 3.0}, {-4.0, 5.0, 6.0}}, device);
    const Tensor scalars = tensor({2.0, -3.0});
    const auto mix = [](const Tensor& row, const Tensor& s) {
      const Tensor put = index_put(row, {tensor({1}, row.device())}, s);
      return (row * s).add_(s) + masked_fill(row, row > 0, s) + where(row > 0, row, s) + put;
    };
    const auto with_first = [&](const Tensor& s) { return mix(rows[0], s); };
    const auto branch = [](const Tensor& row, const Tensor& s) {
      return cond(
          s > 0, [](const Tensor& a) { return a + 1; }, [](const Tensor& a) { return a * a; }, row);
    };
    const auto repeat = [](const Tensor& row, const Tensor& limit) {
      using Carry = std::pair<Tensor, Tensor>;
      return while_loop([&](const Carry& now) { return now.first < limit; },
                        [](const Carry& now) { return Carry(now.first + 1, now.second * 2); },
                        Carry(zeros({}), row))
          .second;
    };
    return std::vector{vmap(mix)(rows, scalars),
                       vmap(with_first)(scalars),
                       vmap([&](const Tensor& row) { return mix(row, scalars[0]); })(rows),
                       vmap([&](const Tensor& s) {
                         return vmap([&](const Tensor& row) { return mix(row, s); })(rows);
                       })(scalars),
                       map({.batch_size = 2}, with_first, scalars),
                       vmap(branch)(rows, scalars),
                       vmap(repeat)(rows, scalars)};
  });
}

TEST(DeviceGuard, AGraphTakesInputsWhereItWasTracedOrMoved) {
  const Device gpu = test_device();
  const auto f = [](const Tensor& x, const Tensor& s) { return ones({2}, x.options()) * s; };
  const auto traced = trace(f, ones({2}), tensor(3.0));
  EXPECT_THAT([&] { return traced(ones({2}, gpu), tensor(3.0)); },
              Fails<GuardError>("'arg0' on cpu, but it is on test:0", "move_to()"));
  Graph graph = traced.clone();
  EXPECT_THROW((void)graph(ones({2}, gpu), tensor(3.0)), GuardError);
  graph.move_to(gpu);
  EXPECT_THAT(graph(ones({2}, gpu), tensor(3.0))[0], IsOnDeviceAndClose(full({2}, 3.0)));
  EXPECT_THROW((void)graph(ones({2}), tensor(3.0)), GuardError);
  EXPECT_THROW((void)graph(ones({2}, test_device(1)), tensor(3.0)), GuardError);
}

TEST(DeviceGuard, SoDoesAProgram) {
  models::Custom module([](models::Custom&, const Tensor& x) { return ones({2}, x.options()); });
  const ExportedProgram original = export_program(module, ones({2}));
  const Tensor there = ones({2}, test_device());
  for (const bool is_loaded : {false, true}) {
    ExportedProgram program = is_loaded ? models::through_file(original) : original.clone();
    EXPECT_THAT([&] { return program(there); }, Fails<GuardError>("program.to()"));
    program.to(test_device());
    EXPECT_THAT(Tensor(program(there)), IsOnDeviceAndClose(ones({2})));
    EXPECT_THROW((void)program(ones({2})), GuardError);
  }
}

}  // namespace
}  // namespace strata

// Everything that reads elements, on memory that the host cannot read.
#include <fstream>
#include <new>

#include "devices/on_device.h"
#include "scratch_folder.h"

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Optional;

/// Its addresses have a high bit set, so the host faults on them.
class ScramblingAllocator final : public DeviceAllocator {
 public:
  void* allocate(size_t bytes, Device /*device*/) override {
    return at(address(::operator new(bytes, std::align_val_t{storage_alignment})) | mark);
  }
  void free(void* buffer, size_t /*bytes*/, Device /*device*/) noexcept override {
    ::operator delete(at(address(buffer) & ~mark), std::align_val_t{storage_alignment});
  }
  void copy(void* to, const void* from, size_t bytes, Device /*device*/) override {
    std::copy_n(at(address(from) & ~mark), bytes, at(address(to) & ~mark));
  }

 private:
  static constexpr uintptr_t mark = uintptr_t{1} << 52;

  static uintptr_t address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): these addresses are handles.
  static std::byte* at(uintptr_t word) { return reinterpret_cast<std::byte*>(word); }
};

/// The least that a backend can be: an allocator and a fallback.
Device bare_device() {
  static const Device device = [] {
    const Key key = claim_key("bare", KeyPlace::backend);
    set_allocator(key, std::make_shared<ScramblingAllocator>());
    Library lib("aten", Library::Kind::implementation);
    lib.fallback(key, cpu_fallback);
    std::move(lib).release();
    return Device(key);
  }();
  return device;
}

class HostReads : public ::testing::TestWithParam<bool> {
 protected:
  /// Writes a 9 over one element as a driver would, with no operator.
  void scribble(const Tensor& target, int64_t element) const {
    get_allocator(device.key())
        ->copy(target.data<float>() + element, nine.data<const float>(), sizeof(float), device);
  }

  const Device device = GetParam() ? test_device() : bare_device();
  const Tensor nine = tensor({9.0}, device);
  /// On the test device the product is still waiting to run.
  const Tensor grid = tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}}, device) * 2;
};

TEST_P(HostReads, PrintingShowsTheValuesAndTheDevice) {
  EXPECT_EQ(to_string(grid.select(1, 2)),
            fmt::format("tensor([ 6., 12.], float32[2], {})", device));
  EXPECT_EQ(to_string(grid.slice(0, 2)), fmt::format("tensor([], float32[0, 3], {})", device));
}

TEST_P(HostReads, ElementsComeBackFromAnyLayoutUnseenByModes) {
  const Tensor columns = grid.t().slice(0, 1);
  const Tensor repeated = grid[1][1].expand({2});
  const Tensor none = grid.slice(0, 2);
  CallNames seen;
  const ModeScope scope(seen);
  EXPECT_THAT(columns.to_vector<int64_t>(), ElementsAre(4, 10, 6, 12));
  EXPECT_THAT(repeated.to_vector<float>(), ElementsAre(10, 10));
  EXPECT_THAT(none.to_vector<float>(), IsEmpty());
  EXPECT_THAT(seen.names, IsEmpty());
  EXPECT_EQ(grid[1][2].item<double>(), 12);
}

TEST_P(HostReads, ComparisonsLookAtTheValues) {
  EXPECT_THAT(grid, HasValues({{2, 4, 6}, {8, 10, 12}}));
  EXPECT_THAT(grid, IsClose(grid.to(Device())));
  EXPECT_THAT(grid, Not(IsClose(grid + 1)));
  EXPECT_THAT(describe_difference(grid[0], tensor({2.0, 5.0, 6.0})),
              Optional(HasSubstr("at [1], is 4 but should be 5")));
}

TEST_P(HostReads, GradcheckTellsARightGradientFromAWrongOne) {
  const auto square = [&](const Tensor& x) {
    EXPECT_EQ(x.device(), device);
    return x * x;
  };
  EXPECT_TRUE(gradcheck({.second_order = true}, square, grid[0]));
  EXPECT_FALSE(gradcheck([](const Tensor& x) { return x * x.detach(); }, grid[0]));
}

TEST_P(HostReads, NanFinderNamesTheElement) {
  NanFinder finder;
  const ModeScope scope(finder);
  EXPECT_THAT([&] { return (grid - 6) / (grid - 6); },
              Fails<NonFiniteError>("nan at index [0, 2]"));
}

TEST_P(HostReads, SchemaCheckCatchesAnUndeclaredWriteByADevicesKernel) {
  const CleanStateScope only_this_checker;
  Library lib("scribbling");
  lib.define("copy_of(Tensor x, int element) -> Tensor")
      .kernel(device.key(), [&](const Tensor& x, int64_t element) {
        scribble(x, element);
        return x.clone();
      });
  const Op copy_of = get_op("scribbling::copy_of");
  // The second has only a part of the storage copied, which does not begin at its first byte.
  for (const SchemaCheckOptions options :
       {SchemaCheckOptions(), SchemaCheckOptions{.whole_storage_bytes = 0, .margin_bytes = 4}}) {
    const Tensor rows = grid.clone();
    SchemaCheckMode checker(options);
    const ModeScope scope(checker);
    rows[1].mul_(2);
    EXPECT_THAT(checker.mutated(), ElementsAre(SchemaCheckMode::Mutation{"aten::mul_", "input"}));
    EXPECT_THAT(([&] { return copy_of.call({rows[1], 1}); }),
                Fails<SchemaViolation>("its values changed, first at element 4"));
    EXPECT_THAT(([&] { return copy_of.call({rows[1], -1}); }),
                Fails<SchemaViolation>("element 2 of its storage changed"));
  }
}

TEST_P(HostReads, BackwardNoticesAWriteThroughAPointer) {
  const Tensor weight = ones({2, 3}, device).requires_grad_();
  for (const bool is_exposed_first : {false, true}) {
    const Tensor saved = grid.clone();
    if (is_exposed_first) {
      (void)saved.raw_data();
    }
    const Tensor loss = sum(weight * saved);
    (void)saved.raw_data();
    EXPECT_THAT(gradients(loss, {weight}, {}, {.retain_graph = true})[0], IsClose(grid));
    scribble(saved, 0);
    EXPECT_THROW(loss.backward(), AutogradError);
  }
}

TEST_P(HostReads, TheRecorderWritesCallsThatRunOnTheCpu) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/calls.jsonl";
  const Tensor column = grid.select(1, 1);
  CallRecorder recorder(path, {.whole_storage_elements = 0});
  {
    const ModeScope scope(recorder);
    (void)(column + ones({2}, device));
  }
  EXPECT_THAT(recorder.skipped(), IsEmpty());
  std::ifstream file(path);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  EXPECT_THAT(text, HasSubstr(R"({"device":"cpu"})"));
  EXPECT_THAT(text, HasSubstr(R"("storage":[4,0,10])"));
  EXPECT_THAT(text, HasSubstr(R"("values":[5,11])"));
}

TEST_P(HostReads, FilesGetTheValuesAndDLPackRefuses) {
  const ScratchFolder folder;
  for (const char* const name : {"/grid.safetensors", "/grid.npz"}) {
    save_tensors(folder.path() + name, {{"grid", grid.t()}});
    EXPECT_THAT(load_tensors(folder.path() + name).at("grid"),
                HasValues({{2, 8}, {4, 10}, {6, 12}}));
  }
  EXPECT_THAT([&] { return to_dlpack(grid); }, Fails<ValueError>("move it to the CPU first"));
}

INSTANTIATE_TEST_SUITE_P(Backends, HostReads, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "TestDevice" : "BareDevice"; });

TEST(ProfilerOnDevice, WaitsForEachKernel) {
  const Tensor x = ones({4, 4}, test_device());
  const Stream stream = current_stream(test_device());
  Profiler profiler;
  {
    const ModeScope scope(profiler);
    const Tensor product = mm(x, x);
    EXPECT_TRUE(stream.query());
  }
  EXPECT_EQ(profiler.rows().at(0).op, "aten::mm");
}

}  // namespace
}  // namespace strata

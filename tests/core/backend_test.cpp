#include <gmock/gmock.h>
#include <strata/core/allocator.h>
#include <strata/core/device_allocator.h>
#include <strata/core/wrapper.h>

#include <cstring>
#include <map>
#include <new>

// What core offers to the authors of backends and of wrapper tensors.
namespace strata {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

struct Ledger final : DeviceAllocator {
  void* allocate(size_t bytes, Device device) override {
    if (bytes > 1024) {
      return nullptr;
    }
    void* const buffer = ::operator new(bytes, std::align_val_t{storage_alignment});
    live[buffer] = {bytes, device};
    return buffer;
  }
  void free(void* buffer, size_t bytes, Device device) noexcept override {
    EXPECT_EQ(live[buffer], std::pair(bytes, device));
    live.erase(buffer);
    ::operator delete(buffer, std::align_val_t{storage_alignment});
  }
  void copy(void* to, const void* from, size_t bytes, Device /*device*/) override {
    copied += bytes;
    std::memcpy(to, from, bytes);
  }

  std::map<void*, std::pair<size_t, Device>> live;
  size_t copied = 0;
};

class OwnAllocator : public ::testing::Test {
 protected:
  OwnAllocator() { set_allocator(device_.key(), ledger_); }
  ~OwnAllocator() override {
    set_allocator(device_.key(), nullptr);
    EXPECT_THAT(ledger_->live, IsEmpty());
  }

  Device device_{claim_key("ledger", KeyPlace::backend), 3};
  std::shared_ptr<Ledger> ledger_ = std::make_shared<Ledger>();
};

TEST_F(OwnAllocator, ServesItsDevicesAndNeverZeroBytes) {
  const Tensor there = Tensor::allocate({{2, 3}, DType::float32}, device_);
  const Tensor nothing = Tensor::allocate({{0}, DType::float32}, device_);
  const Tensor here = Tensor::allocate({{2, 3}, DType::float32});
  ASSERT_EQ(ledger_->live.size(), 1U);
  EXPECT_EQ(ledger_->live.at(there.raw_data()), std::pair(size_t{24}, device_));
}

TEST_F(OwnAllocator, AStorageGrowsWithTheAllocatorThatMadeIt) {
  const Storage storage = Storage::allocate(0, device_);
  storage.grow(8);
  storage.data()[7] = std::byte{42};
  set_allocator(device_.key(), nullptr);
  const Storage on_host = Storage::allocate(16, device_);
  set_allocator(device_.key(), std::make_shared<Ledger>());
  storage.grow(100);
  on_host.grow(100);
  EXPECT_EQ(storage.data()[7], std::byte{42});
  EXPECT_EQ(ledger_->copied, 8U);
  ASSERT_EQ(ledger_->live.size(), 1U);
  EXPECT_EQ(ledger_->live.at(storage.data()).first, 100U);
}

TEST_F(OwnAllocator, LivesAsLongAsItsStorages) {
  auto brief = std::make_shared<Ledger>();
  const std::weak_ptr<Ledger> watched = brief;
  set_allocator(device_.key(), std::move(brief));
  Storage storage = Storage::allocate(8, device_);
  set_allocator(device_.key(), nullptr);
  EXPECT_FALSE(watched.expired());
  storage = {};
  EXPECT_TRUE(watched.expired());
}

TEST_F(OwnAllocator, RunningOutIsAnErrorThatLeavesTheStorageAlone) {
  const Storage storage = Storage::allocate(8, device_);
  EXPECT_THAT([&] { storage.grow(2000); },
              ThrowsMessage<OutOfMemoryError>(HasSubstr("2000 bytes on ledger:3")));
  EXPECT_EQ(storage.bytes(), 8);
}

TEST_F(OwnAllocator, IsOnlyForClaimedBackends) {
  for (const Key key : {Key::cpu, Key::fake, Key::autograd, static_cast<Key>(15)}) {
    EXPECT_THAT([&] { set_allocator(key, ledger_); },
                ThrowsMessage<ValueError>(HasSubstr("argument 'backend'")));
  }
}

struct Note final : Attachment {
  [[nodiscard]] std::string describe() const override { return "noted"; }
  [[nodiscard]] std::string why_no_data() const override { return "it is only a note"; }
  std::shared_ptr<int> token = std::make_shared<int>();
};

Key note_key() { return claim_key("Noted", KeyPlace::below_autograd); }

TEST(Wrapper, ViewsShareItsKeyAndKeepItsStateAlive) {
  Tensor view = make_wrapper(note_key(), {{2, 3}, DType::float32}, std::make_unique<Note>())
                    .make_view({{3}, DType::float32});
  EXPECT_EQ(view.keys(), (KeySet{note_key(), Key::cpu}));
  EXPECT_EQ(view.storage().bytes(), 24);
  EXPECT_EQ(to_string(view), "tensor(..., float32[3], noted)");
  EXPECT_THAT([&] { return view.raw_data(); },
              ThrowsMessage<DataAccessError>(HasSubstr("it is only a note")));
  const std::weak_ptr<int> token = wrapper_state<Note>(view)->token;
  EXPECT_FALSE(token.expired());
  view = {};
  EXPECT_TRUE(token.expired());
}

TEST(Wrapper, OtherTensorsHaveNoState) {
  struct Other final : Attachment {};
  EXPECT_EQ(wrapper_state<Note>(Tensor()), nullptr);
  EXPECT_EQ(wrapper_state<Note>(Tensor::allocate({{2}, DType::int8})), nullptr);
  EXPECT_EQ(wrapper_state<Note>(make_wrapper(note_key(), {}, std::make_unique<Other>())), nullptr);
}

TEST(Wrapper, NeedsAClaimedKeyAStateAndAValidSpec) {
  for (const Key key : {Key::cpu, Key::autograd, Key::vmap, static_cast<Key>(35)}) {
    EXPECT_THAT([&] { return make_wrapper(key, {}, std::make_unique<Note>()); },
                ThrowsMessage<ValueError>(HasSubstr("argument 'key'")));
  }
  EXPECT_THAT([] { return make_wrapper(note_key(), {}, nullptr); },
              ThrowsMessage<ValueError>(HasSubstr("argument 'state'")));
  EXPECT_THROW((void)make_wrapper(note_key(), {{2, 3}, {1}, DType::int8}, std::make_unique<Note>()),
               ShapeError);
}

}  // namespace
}  // namespace strata

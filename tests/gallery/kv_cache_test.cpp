#include "kernels/kv_cache.h"

#include "exhibit.h"

namespace strata {
namespace {

class KvCache : public Exhibit {
 protected:
  KvCache() {
    lib.define("cache_update(Tensor(a!) cache, Tensor values, Tensor slots) -> ()")
        .kernel(Key::cpu, gallery::cache_update_cpu);
    lib.define("cache_append(Tensor(a!) cache, Tensor values, int position) -> ()")
        .kernel(Key::cpu, gallery::cache_append_cpu);
  }

  [[nodiscard]] Subject update() const {
    return {"gallery::cache_update",
            {normal({6, 8}), normal({3, 8}), tensor({4, -1, 1}, DType::int64)}};
  }
};

TEST_F(KvCache, WritesAPaddingTokenBeforeTheStart) {
  expect_caught(Bug::writes_padding_slot, update(), Check::memory,
                "writes before the start of argument 'cache'");
}

TEST_F(KvCache, AppendsPastTheEnd) {
  expect_caught(Bug::position_off_by_one,
                {"gallery::cache_append", {normal({6, 8}), normal({2, 8}), 4}}, Check::memory,
                "writes past the end of argument 'cache'");
}

// It writes into the gaps between the rows, which belong to another view.
TEST_F(KvCache, IgnoresTheRowStride) {
  expect_caught(Bug::ignores_row_stride, update(), Check::schema, "which lies outside it");
}

TEST_F(KvCache, KeepsASlotOffsetInAnInt) {
  expect_caught(Bug::slot_offset_in_int, update(), Check::index_width, "int64_t");
}

}  // namespace
}  // namespace strata

#include "kernels/nms.h"

#include "exhibit.h"

namespace strata {
namespace {

class Nms : public Exhibit {
 protected:
  Nms() {
    lib.define("nms(Tensor boxes, Tensor scores, float threshold) -> Tensor")
        .shape([](ShapeContext& context, const TensorSpec& boxes) {
          const bool keeps_all = gallery::has(Bug::shape_rule_keeps_all_boxes);
          return TensorSpec({keeps_all ? boxes.shape[0] : context.new_size()}, DType::int64);
        })
        .kernel(Key::cpu, gallery::nms_cpu);
  }

  [[nodiscard]] Subject nms() const {
    const Tensor corners = rand({10, 2}, {}, generator);
    const Tensor boxes = cat({corners, corners + 1 + rand({10, 2}, {}, generator)}, 1);
    return {"gallery::nms", {boxes, rand({10}, {}, generator), 0.5}};
  }
};

TEST_F(Nms, SortsItsScoresInPlace) {
  expect_caught(Bug::sorts_scores_in_place, nms(), Check::schema, "argument 'scores' was mutated");
}

TEST_F(Nms, ReadsUninitializedScratch) {
  expect_caught(Bug::flags_not_cleared, nms(), Check::memory, "memory that nothing has written");
}

TEST_F(Nms, FollowsANullPointerWithoutBoxes) {
  expect_caught(Bug::assumes_a_best_box, nms(), Check::memory, "crashed on a null");
}

TEST_F(Nms, FailsAnAssertionOnManyBoxes) {
  expect_caught(Bug::asserts_few_boxes, nms(), Check::memory, "a failed assertion");
}

TEST_F(Nms, ReturnsAStaticBuffer) {
  expect_caught(Bug::returns_static_buffer, nms(), Check::schema, "of an earlier call");
}

TEST_F(Nms, ShapeRuleKeepsEveryBox) {
  expect_caught(Bug::shape_rule_keeps_all_boxes, nms(), Check::fake, "[10]");
}

}  // namespace
}  // namespace strata

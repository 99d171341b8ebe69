#include "kernels/softmax.h"

#include "exhibit.h"

namespace strata {
namespace {

class Softmax : public Exhibit {
 protected:
  Softmax() {
    lib.define("softmax(Tensor x) -> Tensor")
        .shape(same_as_input)
        .kernel(Key::cpu, gallery::softmax_cpu);
  }

  [[nodiscard]] Subject rows() const { return {"gallery::softmax", {normal({3, 8})}}; }
};

TEST_F(Softmax, DoesNotSubtractTheMaximum) {
  Subject subject = rows();
  subject.options.reference = [](const Tensor& x) { return softmax(x, -1); };
  expect_caught(Bug::no_maximum, subject, Check::values, "against the reference");
}

TEST_F(Softmax, StopsAfterOneTile) {
  expect_caught(Bug::one_tile_only, rows(), Check::memory, "element 1024 was never written");
}

TEST_F(Softmax, CrashesOnAWorkerThread) {
  expect_caught(Bug::scratch_of_calling_thread, rows(), Check::threads,
                "on four threads, it crashed");
}

}  // namespace
}  // namespace strata

#include "functions.h"

#include <gmock/gmock.h>
#include <strata/dispatch/library.h>

namespace strata::tools {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST(Functions, EveryOperatorHasOne) { EXPECT_THAT(missing_functions(), IsEmpty()); }

TEST(Functions, AnOperatorWithoutOneIsReported) {
  Library lib("aten", Library::Kind::fragment);
  lib.define("brand_new(Tensor self) -> Tensor");
  EXPECT_THAT(missing_functions(), ElementsAre(HasSubstr("aten::brand_new has no function")));
}

TEST(Functions, AnUnderscoredOperatorCannotClaimThatOfItsTwin) {
  Library lib("aten", Library::Kind::fragment);
  lib.define("_relu(Tensor self) -> Tensor");
  EXPECT_THAT(missing_functions(), ElementsAre(HasSubstr("aten::_relu has no function")));
}

TEST(Functions, AnOutOverloadNeedsOneToo) {
  Library lib("aten", Library::Kind::fragment);
  lib.define("kron.out(Tensor self, Tensor other, *, Tensor(a!) out) -> Tensor(a!)");
  EXPECT_THAT(missing_functions(), ElementsAre(HasSubstr("declare kron_out")));
}

TEST(Functions, AreFoundWithTheirHeaders) {
  EXPECT_THAT(functions_of(get_op("aten::softmax.int")),
              ElementsAre(FieldsAre("softmax", "kernels/softmax.h")));
  EXPECT_THAT(functions_of(get_op("aten::_softmax")),
              ElementsAre(FieldsAre("low_level::softmax", "kernels/low_level.h")));
  EXPECT_THAT(functions_of(get_op("aten::_to_copy")),
              ElementsAre(FieldsAre("to_copy", "kernels/copy.h")));
  EXPECT_THAT(functions_of(get_op("aten::__ilshift__.Tensor")),
              ElementsAre(FieldsAre("operator<<=", "kernels/bitwise.h")));
  EXPECT_THAT(functions_of(get_op("higher_order::cond")),
              ElementsAre(FieldsAre("cond", "higher_order/cond.h")));
}

}  // namespace
}  // namespace strata::tools

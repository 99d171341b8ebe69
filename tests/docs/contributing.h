#pragma once

#include "../makers.h"
#include "builtin.h"
#include "example.h"

// What the page says to add to the lists of files.
namespace strata {
Tensor discounted_sum(const Tensor& self, int64_t dim, double decay);
void define_discounting_ops(Builtins& libs);
namespace cpu {
void register_discounting_kernels(Library& lib);
}
namespace entries {
Entries discounting();
}
}  // namespace strata

namespace docs::contributing_md {

struct Page : Example {};

TEST(contributing_md_operator, PassesOpcheckAndGivesWhatItsCommentSays) {
  Library aten("aten", Library::Kind::fragment);
  Library strata("strata", Library::Kind::fragment);
  Builtins libs{aten, strata};
  define_discounting_ops(libs);
  cpu::register_discounting_kernels(aten);
  EXPECT_THAT(opcheck(entries::discounting().at(0)), Passes());
  EXPECT_THAT(discounted_sum(tensor({1.0, 2.0, 3.0}), 0, 0.5), HasValues({1.0, 2.5, 4.25}));
}

}  // namespace docs::contributing_md

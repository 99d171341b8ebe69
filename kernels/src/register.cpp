#include <strata/kernels/detail/register.h>

#include "builtin.h"

namespace strata {

// One for each file in ops/.
void define_as_strided_ops(Builtins& libs);
void define_factory_ops(Builtins& libs);
void define_indexing_ops(Builtins& libs);
void define_joining_ops(Builtins& libs);
void define_reshaping_ops(Builtins& libs);
void define_slicing_ops(Builtins& libs);

void detail::register_operators() {
  Builtins libs;
  define_as_strided_ops(libs);
  define_factory_ops(libs);
  define_indexing_ops(libs);
  define_joining_ops(libs);
  define_reshaping_ops(libs);
  define_slicing_ops(libs);
  std::move(libs.aten).release();
  std::move(libs.strata).release();
}

}  // namespace strata

// Samples for an extension's operator.
#include <strata/dispatch/plugin.h>
#include <strata/testing/op_database.h>

STRATA_PLUGIN(plugin) {
  strata::add_op_entry(
      {.op = "kinds::bare_cube",
       .samples = [](strata::Sampler& make) { return strata::Samples{{make({2, 3})}}; },
       .dtypes = {strata::DType::float32}});
}

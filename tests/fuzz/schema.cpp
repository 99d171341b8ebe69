// The input is an operator's schema.
#include <strata/dispatch/schema.h>

#include <algorithm>

#include "support.h"

namespace {

bool are_alike(const strata::Parameter& a, const strata::Parameter& b) {
  return a.name == b.name && a.type == b.type && a.alias == b.alias &&
         a.list_alias == b.list_alias && a.is_keyword_only == b.is_keyword_only &&
         to_string(a.default_value.value_or("none")) == to_string(b.default_value.value_or("none"));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace strata;
  Schema schema;
  if (fuzz::succeeds([&] { schema = Schema::parse(fuzz::text_of(data, size)); })) {
    const Schema again = Schema::parse(to_string(schema));
    fuzz::require(again.full_name() == schema.full_name() &&
                      std::ranges::equal(again.arguments, schema.arguments, are_alike) &&
                      std::ranges::equal(again.results, schema.results, are_alike),
                  "a schema parses back from its text");
  }
  return 0;
}

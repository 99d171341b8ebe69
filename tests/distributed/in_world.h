#pragma once

#include <gmock/gmock.h>
#include <strata/core/generator.h>
#include <strata/distributed/world.h>

#include <string>

namespace strata::distributed {

/// Each test has a world of its own, and every rank draws the same numbers.
class InWorld : public ::testing::Test {
 protected:
  InWorld() { manual_seed(0); }

  World world{{.timeout_seconds = 60}};
  int64_t rank = world.rank();
  int64_t size = world.size();
};

template <class E>
auto Fails(const std::string& words) {
  return ::testing::ThrowsMessage<E>(::testing::HasSubstr(words));
}

}  // namespace strata::distributed

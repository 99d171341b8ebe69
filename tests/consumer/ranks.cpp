#include <strata/distributed/collectives.h>
#include <strata/distributed/world.h>
#include <strata/kernels/factories.h>

using namespace strata;

int main() {
  const distributed::World world;
  return distributed::all_reduce(ones({})).item<int64_t>() == world.size() ? 0 : 1;
}

// The ways for a process to end, which a test inside one cannot try.

#include <mpi.h>
#include <strata/distributed/world.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace {

using strata::distributed::CommunicationError;
using strata::distributed::World;

/// MPI is the program's to finalise, and its own calls may be under way around Strata's.
int run_own_mpi() {
  MPI_Init(nullptr, nullptr);
  int count = 1;
  MPI_Request request = MPI_REQUEST_NULL;
  {
    const World world;
    if (world.rank() == 0) {
      world.barrier();
    }
    MPI_Iallreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    if (world.rank() != 0) {
      world.barrier();
    }
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);

  const World outlives_mpi;
  MPI_Finalize();
  try {
    outlives_mpi.barrier();
  } catch (const CommunicationError&) {
    return count == outlives_mpi.size() ? 0 : 1;
  }
  return 1;
}

int lose_rank_1(bool by_exit) {
  World().barrier();  // So that a slow start does not count against the short timeout.
  try {
    const World world({.timeout_seconds = by_exit ? 60.0 : 1.0});
    if (world.rank() == 1) {
      if (by_exit) {
        std::exit(0);  // NOLINT(concurrency-mt-unsafe): it is what is being tried.
      }
      while (true) {
        pause();
      }
    }
    world.barrier();
  } catch (const CommunicationError& error) {
    fmt::print(stderr, "{}\n", error.what());
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view ending = argc == 2 ? argv[1] : "";
  return ending == "own_mpi" ? run_own_mpi() : lose_rank_1(ending == "exit");
}

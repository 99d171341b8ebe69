#include "mpi_runtime.h"

#include <strata/distributed/world.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>
#include <vector>

namespace strata::distributed::detail {
namespace {

struct LooseEnds {
  std::vector<MPI_Request> requests;
  std::vector<std::shared_ptr<const void>> buffers;
  bool has_deserted = false;
};

/// Never destroyed, since MPI may write to the buffers for as long as the process runs.
LooseEnds& loose_ends() {
  static auto* const ends = new LooseEnds;
  return *ends;
}

bool has_completed(MPI_Request& request) {
  int is_done = 0;
  return MPI_Test(&request, &is_done, MPI_STATUS_IGNORE) == MPI_SUCCESS && is_done != 0;
}

}  // namespace

void check_mpi(int code, std::string_view function) {
  if (code != MPI_SUCCESS) {
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(code, text.data(), &length);
    throw CommunicationError("{} failed: {}", function, text.data());
  }
}

bool start_mpi() {
  int has_started = 0;
  MPI_Initialized(&has_started);
  if (has_started != 0) {
    return false;
  }
  // Without mpirun, Open MPI would start a daemon, which needs ssh to be installed.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): MPI_Init_thread changes the environment anyway.
  setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
  int level = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level), "MPI_Init_thread");
  return true;
}

void stop_mpi() {
  LooseEnds& ends = loose_ends();
  if (!is_mpi_finalized() && !ends.has_deserted &&
      std::ranges::all_of(ends.requests, has_completed)) {
    MPI_Finalize();
  }
}

bool is_mpi_finalized() {
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  return is_finalized != 0;
}

void require_mpi() {
  if (is_mpi_finalized()) {
    throw CommunicationError("MPI has been finalised; call MPI_Finalize after the last World");
  }
  int level = 0;
  int is_main = 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&is_main);
  if (level < MPI_THREAD_SERIALIZED && is_main == 0) {
    throw CommunicationError(
        "MPI was started for one thread, and this is another; start it with MPI_THREAD_SERIALIZED");
  }
}

void wait_for(MPI_Request request, std::shared_ptr<const void> buffers, double seconds) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    int is_done = 0;
    const int code = MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    if (code == MPI_SUCCESS && is_done != 0) {
      return;
    }
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
    if (code != MPI_SUCCESS || waited.count() > seconds) {
      loose_ends().requests.push_back(request);
      loose_ends().buffers.push_back(std::move(buffers));
      check_mpi(code, "MPI_Test");
      throw CommunicationError(
          "not every rank answered within {} s; if one is only slow, raise .timeout_seconds",
          seconds);
    }
    // The rank that is late may need this core.
    if (waited < 10ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(100us);
    }
  }
}

void note_desertion() { loose_ends().has_deserted = true; }

}  // namespace strata::distributed::detail

#pragma once

#include <mpi.h>

#include <memory>
#include <string_view>

// The state of MPI that the whole process shares.
namespace strata::distributed::detail {

/// Throws CommunicationError, in MPI's own words, unless `code` means success.
void check_mpi(int code, std::string_view function);

/// Starts MPI unless it is running, and gives whether it did.
[[nodiscard]] bool start_mpi();

/// Finalises MPI, unless a rank may still be waiting for this one, or the reverse. That would hang,
/// whereas `mpirun` ends the whole job when a process exits without it.
void stop_mpi();

[[nodiscard]] bool is_mpi_finalized();

/// Throws CommunicationError if MPI cannot be called now, or not from this thread.
void require_mpi();

/// Waits for `request`, or throws CommunicationError. MPI cannot cancel a collective, so one that
/// is given up keeps `buffers` for good.
void wait_for(MPI_Request request, std::shared_ptr<const void> buffers, double seconds);

/// Notes that this rank has dropped out halfway through a collective.
void note_desertion();

}  // namespace strata::distributed::detail

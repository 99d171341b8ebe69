#include "communicator.h"

#include <strata/core/log.h>
#include <strata/dispatch/shape_rule.h>
#include <strata/distributed/world.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <string_view>
#include <utility>

#include "mpi_runtime.h"

namespace strata::distributed::detail {
namespace {

/// MPI counts in `int`, so rows move in pieces. The timeout applies to each.
constexpr int64_t piece_bytes = int64_t{16} << 20;

/// A rank that has failed must get on to report why, even if the others are stuck.
constexpr double unwinding_seconds = 5;

/// The same range of bytes in each row of a tensor.
struct Piece {
  Piece(int64_t start, int64_t row_bytes)
      : bytes(static_cast<int>(std::min(piece_bytes, row_bytes - start))) {
    MPI_Datatype run = MPI_DATATYPE_NULL;
    check_mpi(MPI_Type_contiguous(bytes, MPI_BYTE, &run), "MPI_Type_contiguous");
    check_mpi(MPI_Type_create_resized(run, 0, row_bytes, &in_row), "MPI_Type_create_resized");
    MPI_Type_free(&run);
    check_mpi(MPI_Type_commit(&in_row), "MPI_Type_commit");
  }
  Piece(const Piece&) = delete;
  Piece& operator=(const Piece&) = delete;
  ~Piece() { MPI_Type_free(&in_row); }

  int bytes;
  /// Holds the piece's bytes, and extends over a whole row.
  MPI_Datatype in_row = MPI_DATATYPE_NULL;
};

int64_t bytes_in(const Tensor& x) { return x.numel() * element_size(x.dtype()); }

/// Calls `start(piece, from, to, request)` for each piece of a row, and waits for it.
template <class Start>
Tensor move_pieces(const Tensor& from, const Tensor& to, int64_t row_bytes, double seconds,
                   const Start& start) {
  const auto buffers = std::make_shared<std::pair<Tensor, Tensor>>(from, to);
  for (int64_t offset = 0; offset < row_bytes; offset += piece_bytes) {
    MPI_Request request = MPI_REQUEST_NULL;
    const Piece piece(offset, row_bytes);
    start(piece, from.borrowed_raw_data() + offset, to.borrowed_raw_data() + offset, &request);
    wait_for(request, buffers, seconds);
  }
  return to;
}

/// Throws for the first term in which any rank differs from rank 0.
void compare_terms(const std::vector<Terms>& ranks) {
  const size_t most = std::ranges::max_element(ranks, {}, &Terms::size)->size();
  for (size_t i = 0; i < most; ++i) {
    const auto term = [&](size_t rank) {
      return i < ranks[rank].size() ? std::string_view(ranks[rank][i]) : "nothing more";
    };
    for (size_t rank = 1; rank < ranks.size(); ++rank) {
      if (term(rank) != term(0)) {
        throw MismatchError("the ranks must agree, but rank 0 has {} where rank {} has {}", term(0),
                            rank, term(rank));
      }
    }
  }
}

}  // namespace

struct Communicator::Header {
  enum class Intent : uint8_t { calls, leaves, fails };

  uint64_t hash = 0;
  uint32_t length = 0;
  Intent intent = Intent::calls;
};

struct Communicator::Handle {
  MPI_Comm comm = MPI_COMM_NULL;
};

Communicator::Communicator(double timeout_seconds)
    : handle_(std::make_shared<Handle>()), timeout_seconds_(timeout_seconds) {
  require_mpi();
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Comm_idup(MPI_COMM_WORLD, &handle_->comm, &request), "MPI_Comm_idup");
  wait_for(request, handle_, timeout_seconds_);
  check_mpi(MPI_Comm_set_errhandler(handle_->comm, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  check_mpi(MPI_Comm_rank(handle_->comm, &rank_), "MPI_Comm_rank");
  check_mpi(MPI_Comm_size(handle_->comm, &size_), "MPI_Comm_size");
}

Communicator::~Communicator() {
  if (!is_busy_ && !is_mpi_finalized()) {
    MPI_Comm_free(&handle_->comm);
  }
}

template <class T>
std::vector<T> Communicator::gather_values(std::vector<T> own, double seconds) {
  const auto bytes = static_cast<int>(own.size() * sizeof(T));
  const auto all = std::make_shared<std::vector<T>>(own.size() * size_);
  std::ranges::copy(own, all->begin() + (std::ssize(own) * rank_));
  try {
    MPI_Request request = MPI_REQUEST_NULL;
    check_mpi(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all->data(), bytes, MPI_BYTE, handle_->comm,
                             &request),
              "MPI_Iallgather");
    wait_for(request, all, seconds);
  } catch (const CommunicationError& error) {
    closed_by_ = error.what();
    is_busy_ = true;
    throw;
  }
  return std::move(*all);
}

std::vector<Terms> Communicator::gather_terms(const std::string& text, size_t longest) {
  std::vector<char> own(text.begin(), text.end());
  own.resize(longest + 1);
  const std::vector<char> all = gather_values(std::move(own), timeout_seconds_);
  std::vector<Terms> ranks(size_);
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    for (const char* next = &all[rank * (longest + 1)]; *next != '\0';) {
      next += ranks[rank].emplace_back(next).size() + 1;
    }
  }
  return ranks;
}

void Communicator::agree(const Terms& terms) {
  const auto turn = lock();
  if (!closed_by_.empty()) {
    throw CommunicationError("this World can no longer be used, since {}", closed_by_);
  }
  require_mpi();
  std::string text;
  for (const std::string& term : terms) {
    text += term + '\0';
  }
  const Header own{std::hash<std::string>()(text), static_cast<uint32_t>(text.size())};
  const std::vector<Header> all = gather_values<Header>({own}, timeout_seconds_);

  // A failure is the likelier cause, so it is named first.
  const auto gone = std::ranges::max_element(all, {}, &Header::intent);
  if (gone->intent != Header::Intent::calls) {
    closed_by_ = fmt::format("rank {} has left{}", gone - all.begin(),
                             gone->intent == Header::Intent::fails ? " by an exception" : "");
    throw CommunicationError("{} while rank {} was in {}; every rank must make the same calls",
                             closed_by_, rank_, terms.front());
  }
  if (std::ranges::any_of(all, [&](const Header& each) { return each.hash != own.hash; })) {
    compare_terms(gather_terms(text, std::ranges::max(all, {}, &Header::length).length));
  }
}

void Communicator::transfer(const std::function<void()>& steps) {
  try {
    steps();
  } catch (const std::exception& error) {
    closed_by_ = fmt::format("a collective failed halfway: {}", error.what());
    is_busy_ = true;
    note_desertion();
    throw;
  }
}

Tensor Communicator::all_gather(const Tensor& x) {
  Shape shape = x.sym_sizes();
  shape.insert(shape.begin(), size());
  return move_pieces(x, Tensor::allocate({shape, x.dtype()}), bytes_in(x), timeout_seconds_,
                     [&](const Piece& piece, const void* from, void* to, MPI_Request* request) {
                       check_mpi(MPI_Iallgather(from, piece.bytes, MPI_BYTE, to, 1, piece.in_row,
                                                handle_->comm, request),
                                 "MPI_Iallgather");
                     });
}

Tensor Communicator::all_to_all(const Tensor& rows) {
  return move_pieces(
      rows, Tensor::allocate(same_as_input(rows.spec())), bytes_in(rows) / size(), timeout_seconds_,
      [&](const Piece& piece, const void* from, void* to, MPI_Request* request) {
        check_mpi(MPI_Ialltoall(from, 1, piece.in_row, to, 1, piece.in_row, handle_->comm, request),
                  "MPI_Ialltoall");
      });
}

Tensor Communicator::broadcast(const Tensor& x, int64_t root) {
  return move_pieces(x, Tensor::allocate(same_as_input(x.spec())), bytes_in(x), timeout_seconds_,
                     [&](const Piece& piece, const void* from, void* to, MPI_Request* request) {
                       if (rank() == root) {
                         std::memcpy(to, from, piece.bytes);
                       }
                       check_mpi(MPI_Ibcast(to, piece.bytes, MPI_BYTE, static_cast<int>(root),
                                            handle_->comm, request),
                                 "MPI_Ibcast");
                     });
}

void Communicator::leave(bool by_exception) noexcept {
  const auto turn = lock();
  if (!closed_by_.empty() || is_mpi_finalized()) {
    return;
  }
  closed_by_ = "this rank has left";
  // A rank that is simply done must not cut short one that is still saving its results.
  const double seconds = by_exception ? std::min(timeout_seconds_, unwinding_seconds)
                                      : std::numeric_limits<double>::infinity();
  try {
    const Header own{.intent = by_exception ? Header::Intent::fails : Header::Intent::leaves};
    (void)gather_values<Header>({own}, seconds);
  } catch (const std::exception& error) {
    log_message(LogLevel::warn, "rank {} left without telling the others: {}", rank_, error.what());
  }
}

}  // namespace strata::distributed::detail

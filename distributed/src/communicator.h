#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace strata::distributed::detail {

/// What the ranks must have in common, as phrases: "a call of all_reduce", "shape [2, 3]".
using Terms = std::vector<std::string>;

/// Strata's own duplicate of MPI's world. It moves bytes, and waits for no longer than its timeout.
///
/// Whatever a rank does next, leaving included, begins with a header of one fixed size. So headers
/// always meet headers, and data moves only between ranks that agree on what it is.
class Communicator {
 public:
  explicit Communicator(double timeout_seconds);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  /// That of the `World` that is alive. Throws CommunicationError if there is none.
  [[nodiscard]] static Communicator& current();

  [[nodiscard]] int64_t rank() const { return rank_; }
  [[nodiscard]] int64_t size() const { return size_; }

  /// Keeps other threads out, from an `agree` to the end of its `transfer`.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex_); }

  /// Waits for every rank, and throws MismatchError on all of them unless their terms are equal.
  void agree(const Terms& terms);

  /// Runs `steps`, which make the three calls below. If they throw, this rank is out of step with
  /// the others, and communicates no more.
  void transfer(const std::function<void()>& steps);

  // Each takes a contiguous tensor, and gives a new one.

  /// Row `r` of the result is `x` of rank `r`.
  [[nodiscard]] Tensor all_gather(const Tensor& x);
  /// Row `r` of the result is the row that rank `r` has for this rank.
  [[nodiscard]] Tensor all_to_all(const Tensor& rows);
  [[nodiscard]] Tensor broadcast(const Tensor& x, int64_t root);

  /// Tells the others that no more calls will come, if they can still be told.
  void leave(bool by_exception) noexcept;

 private:
  struct Header;
  struct Handle;

  template <class T>
  [[nodiscard]] std::vector<T> gather_values(std::vector<T> own, double seconds);
  [[nodiscard]] std::vector<Terms> gather_terms(const std::string& text, size_t longest);

  std::shared_ptr<Handle> handle_;
  double timeout_seconds_;
  int rank_ = 0;
  int size_ = 1;
  std::recursive_mutex mutex_;
  /// Why no more calls can be made. Empty while they can.
  std::string closed_by_;
  /// Whether MPI may still be at work on the handle.
  bool is_busy_ = false;
};

}  // namespace strata::distributed::detail

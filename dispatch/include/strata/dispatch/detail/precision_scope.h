#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

// What the source of a call said about dtypes, where the call itself does not show it. A program
// needs it to run in other dtypes than it was exported in.
namespace strata::detail {

enum class PrecisionNote : uint8_t {
  none,
  /// The source settled whether to autocast here, so a caller's `Autocast` has no say.
  no_autocast,
  /// A cast that autocast made, and would not have made of a float64 tensor.
  autocast_cast,
  /// A cast to a dtype that the source named, rather than took from another tensor.
  named_dtype,
  /// A cast that must give back its argument, since a write to the result may be meant for that.
  no_copy,
  /// It stands for a call that wrote, which autocast leaves alone. Any graph keeps this note.
  part_of_write,
};

/// Gives `note` to the calls that this thread exports while it lives.
class [[nodiscard]] PrecisionNoteScope {
 public:
  explicit PrecisionNoteScope(PrecisionNote note);
  PrecisionNoteScope(const PrecisionNoteScope&) = delete;
  PrecisionNoteScope& operator=(const PrecisionNoteScope&) = delete;
  ~PrecisionNoteScope();

  [[nodiscard]] static PrecisionNote current();

 private:
  PrecisionNote outer_;
};

/// For the calls that a pure form or a decomposition makes in the place of one that writes.
class [[nodiscard]] PartsOfWriteScope {
  PrecisionNoteScope noted_{PrecisionNoteScope::current() == PrecisionNote::none
                                ? PrecisionNote::part_of_write
                                : PrecisionNoteScope::current()};
};

}  // namespace strata::detail

#pragma GCC visibility pop

#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

// What the source of a call said about dtypes, where the call itself does not show it. A program
// needs it to run in other dtypes than it was exported in.
namespace strata {
class Tensor;
}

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
  /// It stands for a call that wrote, which autocast leaves alone.
  part_of_write,
  // A part of a composite that autocast would have taken whole: in the narrow dtype, in float32,
  // or as it is because it was given a dtype.
  part_of_narrow,
  part_of_wide,
  part_of_typed,
};

[[nodiscard]] constexpr bool is_part_of_composite(PrecisionNote note) {
  return note >= PrecisionNote::part_of_narrow;
}

/// Whether a caller's `Autocast` has no say in a call with this note.
[[nodiscard]] constexpr bool is_settled(PrecisionNote note) {
  return note != PrecisionNote::none && note != PrecisionNote::part_of_narrow &&
         note != PrecisionNote::part_of_wide;
}

/// A tracer, as it hears of the casts that give back their argument and so make no call.
class CastWatch {
 public:
  CastWatch(const CastWatch&) = delete;
  CastWatch& operator=(const CastWatch&) = delete;

  virtual void hear_idle_cast(const Tensor& tensor) = 0;

 protected:
  CastWatch() = default;
  virtual ~CastWatch() = default;
};

/// Gives `note` to the calls that this thread traces while it lives.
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

#include <strata/dispatch/detail/precision_scope.h>

#include <utility>

namespace strata::detail {
namespace {

constinit thread_local PrecisionNote current_note = PrecisionNote::none;

}  // namespace

PrecisionNoteScope::PrecisionNoteScope(PrecisionNote note)
    : outer_(std::exchange(current_note, note)) {}

PrecisionNoteScope::~PrecisionNoteScope() { current_note = outer_; }

PrecisionNote PrecisionNoteScope::current() { return current_note; }

}  // namespace strata::detail

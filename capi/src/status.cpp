#include "status.h"

#include <strata/core/version.h>
#include <strata/export/instance.h>
#include <strata/kernels/parallel.h>

#include <new>
#include <string>

namespace strata::capi {
namespace {

thread_local std::string latest_message;
/// Into that, unless there was no memory for it.
thread_local const char* latest_text = "";

template <class... Kinds>
bool is_one_of(const std::exception& error) {
  return (... || (dynamic_cast<const Kinds*>(&error) != nullptr));
}

StrataStatus status_of(const std::exception& error) {
  return is_one_of<CacheFullError>(error)                     ? STRATA_CACHE_FULL
         : is_one_of<OutOfMemoryError, std::bad_alloc>(error) ? STRATA_OUT_OF_MEMORY
         : is_one_of<IoError>(error)                          ? STRATA_BAD_FILE
         : is_one_of<ValueError, TypeError, ShapeError, IndexError, GuardError>(error)
             ? STRATA_INVALID_ARGUMENT
             : STRATA_ERROR;
}

void keep_message(const char* function, const char* text) noexcept {
  try {
    latest_message = fmt::format("{}: {}", function, text);
    latest_text = latest_message.c_str();
  } catch (const std::bad_alloc&) {
    latest_text = "a call failed, and there was no memory for its message";
  }
}

}  // namespace

StrataStatus report_failure(const char* function) noexcept {
  try {
    throw;
  } catch (const std::exception& error) {
    keep_message(function, error.what());
    return status_of(error);
  } catch (...) {
    keep_message(function, "an operator threw something that is no std::exception");
    return STRATA_ERROR;
  }
}

}  // namespace strata::capi

const char* strata_version() { return strata::version(); }

const char* strata_last_error() { return strata::capi::latest_text; }

StrataStatus strata_set_num_threads(int32_t count) {
  return strata::capi::guarded(__func__, [&] { strata::set_num_threads(count); });
}

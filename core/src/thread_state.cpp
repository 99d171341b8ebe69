#include <strata/core/detail/thread_state.h>

namespace strata {

constinit thread_local detail::ThreadState detail::thread_state;

}  // namespace strata

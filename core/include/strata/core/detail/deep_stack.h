#pragma once

#include <cstddef>
#include <functional>

#pragma GCC visibility push(default)

namespace strata::detail {

/// `with_large_stack`, for a library that needs even more: `function` finds `bytes` of stack.
void with_stack_of(size_t bytes, const std::function<void()>& function);

}  // namespace strata::detail

#pragma GCC visibility pop

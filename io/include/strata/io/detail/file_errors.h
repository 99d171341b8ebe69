#pragma once

#include <strata/core/error.h>

#include <new>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

// Parsers and writers throw only the cause. Each level above adds what it knows:
//
//     cannot load 'a.npz': entry 'x.npy': it is truncated: ...
namespace strata::detail {

/// Text from a file in single quotes, fit for a terminal: shortened, and with all but printable
/// ASCII escaped.
[[nodiscard]] std::string in_quotes(std::string_view text);

/// Throws IoError with the system's words for `errno`.
[[noreturn]] void throw_system_error();

/// Gives `work()`, and turns its Error into an IoError that starts with "`part` '`name`': ".
template <class Work>
decltype(auto) concerning(std::string_view part, std::string_view name, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw IoError("{} {}: {}", part, in_quotes(name), error.what());
  }
}

/// The same for a whole file, whose path is the caller's own and so is shown as it is.
template <class Work>
decltype(auto) with_file(std::string_view verb, const std::string& path, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw IoError("cannot {} '{}': {}", verb, path, error.what());
  } catch (const std::bad_alloc&) {
    throw IoError("cannot {} '{}': there is not enough memory", verb, path);
  }
}

/// The same for loading from memory.
template <class Work>
decltype(auto) with_buffer(size_t bytes, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw IoError("cannot load a buffer of {} bytes: {}", bytes, error.what());
  } catch (const std::bad_alloc&) {
    throw IoError("cannot load a buffer of {} bytes: there is not enough memory", bytes);
  }
}

}  // namespace strata::detail

#pragma GCC visibility pop

#pragma once

#include "files.h"

// Pieces of pickles. Python's pickletools explains the letters.
namespace strata::pickled {

inline std::string text(const std::string& value) {
  return "X" + raw({value.size()}).substr(0, 4) + value;
}
inline std::string integer(int64_t value) { return "\x8a\x08" + raw({value}); }
inline std::string tuple(const std::string& items) { return "(" + items + "t"; }
inline std::string dict(const std::string& items) { return "}(" + items + "u"; }
inline std::string global(const std::string& module, const std::string& name) {
  return "c" + module + "\n" + name + "\n";
}

/// Over the storage "0", which has four floats.
inline std::string view(int64_t offset, int64_t size, int64_t stride,
                        const std::string& flags = "") {
  const std::string storage = tuple(text("storage") + global("torch", "FloatStorage") + text("0") +
                                    text("cuda:1") + integer(4)) +
                              "Q";
  return global("torch._utils", "_rebuild_tensor_v2") +
         tuple(storage + integer(offset) + tuple(integer(size)) + tuple(integer(stride)) + "\x89}" +
               flags) +
         "R";
}

}  // namespace strata::pickled

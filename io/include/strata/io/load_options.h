#pragma once

#pragma GCC visibility push(default)

namespace strata {

struct LoadOptions {
  /// Maps the tensors that lie in the file as they would in memory, and reads only the others. They
  /// load at once, without their checksums, and processes share them. A write to such a tensor
  /// never reaches the file, and Strata's saves may replace the file. But while the tensors live,
  /// nothing may rewrite it in place: they would change, or the process would end with SIGBUS.
  bool memory_map = false;
};

}  // namespace strata

#pragma GCC visibility pop

#pragma once

#include <strata/core/error.h>

namespace strata {

/// A file cannot be read, or does not hold what it should.
class IoError : public Error {
 public:
  using Error::Error;
};

}  // namespace strata

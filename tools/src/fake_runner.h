#pragma once

#include <memory>

#include "runner.h"

namespace strata::tools {

/// Makes each call on fakes and then for real, and holds the fakes' metadata, aliasing, gradients
/// and errors against the real ones. The real outcome then meets the recorded one as usual.
[[nodiscard]] std::unique_ptr<Runner> make_fake_runner();

}  // namespace strata::tools

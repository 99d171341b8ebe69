#pragma once

#include <strata/dispatch/op.h>

#include <initializer_list>
#include <string>

namespace strata {

/// The first result of an overload that is picked by name.
inline Tensor aten(const std::string& name, std::initializer_list<Value> args) {
  return get_op("aten::" + name).call(args)[0].as<Tensor>();
}

}  // namespace strata

// Fails after it has defined one operator and overridden another.

#include <strata/dispatch/plugin.h>

#include <stdexcept>

STRATA_PLUGIN(plugin) {
  strata::Library& lib = plugin.library("throwing");
  lib.define("early() -> ()");
  lib.extend("aten::neg").tag(strata::Tag::random);
  throw std::runtime_error("the device is asleep");
}

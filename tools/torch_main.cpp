#include <strata/torch/extension.h>

#include <iostream>

#include "command_line.h"

namespace {

void load_extension(const std::string& file, strata::tools::Libraries& libraries) {
  const auto extension = std::make_shared<const strata::TorchExtension>(file);
  libraries.extensions.push_back(extension);
  for (const strata::Op& op : extension->ops()) {
    libraries.bridged.push_back(
        {op, [op, owner = extension.get()] { return owner->why_no_shape_rule(op); }});
  }
  for (const auto& [name, reason] : extension->left_out()) {
    libraries.left_out.push_back(fmt::format("{} is left out: {}", name, reason));
  }
}

}  // namespace

int main(int argc, char** argv) {
  return strata::tools::run_command_line({argv + 1, argv + argc}, std::cout, std::cerr,
                                         {.load = load_extension});
}

// Runs a folder that holds a model from PyTorch and its expected results through `strata run`.
//
//     conformance_model FOLDER [PLUGIN]
//
// The folder has model.pt2, inputs.safetensors, outputs.safetensors and expect.json, with `rtol`,
// `atol` and perhaps the paths of the `modules`. It may have inputs2 and outputs2,
// outputs_second_call, and grads with `grad_rtol` and `grad_atol`.

#include <fmt/ranges.h>
#include <strata/core/closeness.h>
#include <strata/dispatch/plugin.h>
#include <strata/export/pt2.h>
#include <strata/export/unflatten.h>
#include <strata/io/tensor_files.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <regex>
#include <set>

#include "command_line.h"
#include "scratch_folder.h"

namespace strata {
namespace {

class ModelCheck {
 public:
  explicit ModelCheck(std::string folder)
      : folder_(std::move(folder)),
        expected_(nlohmann::json::parse(std::ifstream(folder_ + "/expect.json"))) {}

  int run() {
    const std::string original = folder_ + "/model.pt2";
    const std::string saved = scratch_.path() + "/saved.pt2";
    save_program(load_program(original), saved);
    for (const std::string& model : {original, saved}) {
      check_modules(model);
      check_results({"run", model, "--plan"});
      check_results({"run", model, "--plan", "--unflatten"});
    }
    check_results({"run", original, "--interpret"});
    check_results({"run", original, "--under", "schema-check"});
    std::ostringstream ignored;
    if (tools::run_command_line({"inspect", original}, ignored, std::cerr) != 0) {
      fail("inspect failed");
    }
    fmt::print("{} files compared, {} faults\n", compared_, faults_);
    return faults_ == 0 ? 0 : 1;
  }

 private:
  [[nodiscard]] std::string file(std::string_view name) const {
    return fmt::format("{}/{}.safetensors", folder_, name);
  }

  void fail(std::string_view what) {
    fmt::print("{}\n", what);
    ++faults_;
  }

  void check_results(const std::vector<std::string>& command) {
    compare(command, {"--inputs", file("inputs"), "--output"}, "outputs");
    compare(command, {"--inputs", file("inputs2"), "--output"}, "outputs2");
    compare(command, {"--inputs", file("inputs"), "--calls", "2", "--output"},
            "outputs_second_call");
    compare(command, {"--inputs", file("inputs"), "--grads"}, "grads", "grad_");
  }

  /// Runs `command` with `more` and a file to write, and compares that with the file `name`.
  void compare(std::vector<std::string> command, const std::vector<std::string>& more,
               std::string_view name, const std::string& prefix = "") {
    if (name != "outputs" && !std::filesystem::exists(file(name))) {
      return;
    }
    command.insert(command.end(), more.begin(), more.end());
    command.push_back(scratch_.path() + "/result.safetensors");
    const std::string what = fmt::format("{}", fmt::join(command, " "));
    std::ostringstream plan;
    if (tools::run_command_line(command, plan, std::cerr) != 0) {
      fail(what + ": failed");
      return;
    }
    if (std::ranges::count(command, "--plan") > 0 &&
        plan.str().find(" 0 interpreted") == std::string::npos) {
      fail(fmt::format("{}: it was not compiled: {}", what, plan.str()));
    }
    ++compared_;
    TensorMap got = load_tensors(command.back());
    const Tolerance tolerance{expected_.at(prefix + "rtol"), expected_.at(prefix + "atol")};
    for (const auto& [key, want] : load_tensors(file(name))) {
      const auto difference =
          got.contains(key) ? describe_difference(got[key], want, tolerance) : "it is missing";
      if (difference) {
        fail(fmt::format("{}: '{}': {}", what, key, *difference));
      }
    }
  }

  void check_modules(const std::string& model) {
    if (!expected_.contains("modules")) {
      return;
    }
    // PyTorch also lists each subgraph as a module.
    const std::regex subgraph(R"((.*\.)?(\w*graph_\d+|submod_\d+))");
    auto wanted = expected_.at("modules").get<std::set<std::string>>();
    std::erase_if(wanted,
                  [&](const std::string& path) { return std::regex_match(path, subgraph); });
    for (const auto& [path, module] : unflatten(load_program(model)).descendants()) {
      if (wanted.erase(path) == 0) {
        fail(fmt::format("{}: the module '{}' is unexpected", model, path));
      }
    }
    if (!wanted.empty()) {
      fail(fmt::format("{}: modules are missing: {}", model, fmt::join(wanted, ", ")));
    }
  }

  std::string folder_;
  nlohmann::json expected_;
  ScratchFolder scratch_;
  int compared_ = 0;
  int faults_ = 0;
};

}  // namespace
}  // namespace strata

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: conformance_model FOLDER [PLUGIN]\n";
    return 2;
  }
  try {
    const std::vector<strata::Plugin> plugins(argv + 2, argv + argc);
    return strata::ModelCheck(argv[1]).run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

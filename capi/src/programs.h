#pragma once

#include <strata/export/program.h>
#include <strata_c/strata.h>

#include <deque>
#include <memory>

namespace strata::capi {

/// An input or an output as C sees it. `info` points into it, so it stays where it is made.
struct Slot {
  Slot(std::string given_name, const TensorSpec& spec, size_t given_leaf);
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot() = default;

  std::string name;
  DType dtype;
  /// Its position among the leaves of the inputs or of the results.
  size_t leaf;
  bool is_number = false;
  std::vector<int64_t> shape;
  std::vector<int64_t> max_shape;
  StrataTensorInfo info;
};

/// How flat lists of tensors meet a program. Instances share it, and may outlive the program.
struct Interface {
  explicit Interface(const ExportedProgram& program);

  std::deque<Slot> inputs;
  std::deque<Slot> outputs;
  /// The inputs of a call, with those that export fixed filled in.
  ValueTree fixed_inputs;
};

}  // namespace strata::capi

struct StrataProgram {
  strata::ExportedProgram program;
  std::shared_ptr<const strata::capi::Interface> interface;
};

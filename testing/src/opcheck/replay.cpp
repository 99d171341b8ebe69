#include <fmt/ranges.h>
#include <strata/modes/vmap.h>
#include <strata/testing/replay.h>

#include <algorithm>

#include "reference.h"

namespace strata {
namespace {

void check_plain_call(const opchecking::Trial& trial) {
  verify(trial, "called plainly", trial.eager_caller());
}

struct ReplayCheck {
  std::string_view name;
  void (*run)(const opchecking::Trial&);
};

const ReplayCheck& check_for(ReplayMode mode) {
  using namespace opchecking;  // NOLINT(google-build-using-namespace): they are all listed here.
  static constexpr std::array<ReplayCheck, all_replay_modes.size()> checks = {{
      {"eager", check_plain_call},
      {"schema-check", check_schema},
      {"fake", check_fake},
      {"functionalize", check_functionalize},
      {"trace", check_trace},
      {"vmap", check_vmap},
      {"jvp",
       [](const Trial& trial) {
         check_forward_mode(trial);
         check_plain_call(trial);
       }},
      {"compile", check_compile},
  }};
  return checks.at(static_cast<size_t>(mode));
}

/// Whether each of `tensors_of(args)` has a recorded gradient.
std::vector<bool> recorded_leaves(Arguments args, const RecordedGradients& gradients) {
  std::vector<bool> flags;
  for_each_tensor(args, [&](const Tensor& tensor) {
    flags.push_back(std::ranges::any_of(gradients.inputs, [&](const RecordedForArgument& place) {
      return opchecking::tensor_at(args, place).is_same(tensor);
    }));
  });
  return flags;
}

/// Gives whether the mode refused the call.
bool run_recorded(const Op& op, const RecordedCall& call, ReplayMode mode) {
  OpcheckOptions options{.checks = {}, .static_trace = true};
  opchecking::Trial trial{.op = op,
                          .args = op.schema().bind(call.args, call.kwargs),
                          .options = options,
                          .recorded = &call};
  if (call.gradients) {
    options.checks = {Check::gradient};
    trial.varies = recorded_leaves(trial.args, *call.gradients);
  }
  try {
    check_for(mode).run(trial);
    return false;
  } catch (const opchecking::Refusal&) {
    check_plain_call(trial);
    return true;
  }
}

}  // namespace

std::string_view to_string(ReplayMode mode) { return check_for(mode).name; }

ReplayMode parse_replay_mode(std::string_view name) {
  std::vector<std::string_view> names;
  for (const ReplayMode mode : all_replay_modes) {
    if (names.emplace_back(to_string(mode)) == name) {
      return mode;
    }
  }
  throw ValueError("calls cannot be made under '{}'; choose from {}", name, fmt::join(names, ", "));
}

ReplayResult replay_call(const RecordedCall& call, ReplayMode mode) {
  const Op op = get_op(call.op);
  const int64_t loops = looped_call_count();
  ReplayResult result;
  try {
    result.was_refused = run_recorded(op, call, mode);
  } catch (const opchecking::Mismatches& mismatches) {
    result.mismatches = mismatches.all;
  } catch (const Error& error) {
    result.mismatches = {fmt::format("the call failed: {}", error.what())};
  } catch (const std::exception& error) {
    result.mismatches = {
        fmt::format("the call threw an exception that is no strata::Error: {}", error.what())};
  }
  result.took_loop = looped_call_count() != loops;
  return result;
}

}  // namespace strata

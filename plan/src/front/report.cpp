#include "front/report.h"

namespace strata {
namespace planning {
namespace {

void describe_steps(const Block& block, size_t depth, PlanReport& report,
                    std::vector<size_t>& positions) {
  for (const Step& step : block) {
    if (step.is<Declare, Return>()) {
      continue;
    }
    report.steps.push_back(std::string(2 * depth, ' ') + (!step.name.empty() ? step.name
                                                          : step.is<Pack>()  ? "pack"
                                                                             : "copy"));
    positions.push_back(step.position);
    if (const auto* const call = step.as<Boxed>()) {
      report.boxed.push_back(fmt::format("{}: {}", step.name, call->why));
    }
    for (const Block& inner : step.blocks) {
      describe_steps(inner, depth + 1, report, positions);
    }
  }
}

}  // namespace

std::vector<size_t> describe_plan(const Plan& plan, PlanReport& report) {
  std::vector<size_t> positions;
  report.steps.clear();
  report.boxed.clear();
  report.unpacked = plan.unpacked;
  describe_steps(plan.program().steps, 0, report, positions);
  return positions;
}

}  // namespace planning

std::string to_string(const PlanReport& report) {
  std::string text =
      fmt::format("{} planned runs, {} interpreted; {} plans made, {} kept; an arena of {} bytes\n",
                  report.planned_runs, report.interpreted_runs, report.plans_made,
                  report.plans_kept, report.arena_bytes);
  if (!report.why_interpreted.empty()) {
    text += fmt::format("interpreted: {}\n", report.why_interpreted);
  }
  for (size_t i = 0; i < report.steps.size(); ++i) {
    text += fmt::format("{:10.1f} us  {}\n",
                        i < report.step_seconds.size() ? report.step_seconds[i] * 1e6 : 0,
                        report.steps[i]);
  }
  for (const std::string& call : report.boxed) {
    text += fmt::format("boxed: {}\n", call);
  }
  for (const std::string& weight : report.unpacked) {
    text += fmt::format("unpacked: {}\n", weight);
  }
  return text;
}

}  // namespace strata

#include "checks.h"

#include <strata/modes/schema_check.h>

#include <algorithm>

#include "guarded_call.h"

namespace strata::opchecking {
namespace {

std::vector<Check> all_after(Check check) {
  return {std::ranges::find(all_checks, check) + 1, all_checks.end()};
}

std::array<CheckInfo, all_checks.size()> make_infos() {
  using enum Origin;
  const std::vector<Origin> of_any_size = {sample, corner, resized, enlarged, largest};
  const std::vector<Origin> for_modes = {sample, layout, corner};
  std::vector<Check> after_layout = all_after(Check::layout);
  std::erase(after_layout, Check::values);
  return {{
      {"memory", check_memory, of_any_size, all_after(Check::memory)},
      {"schema",
       check_schema,
       {sample, layout, corner, resized, enlarged},
       all_after(Check::schema)},
      {"autograd_registration", check_autograd_registration, for_modes},
      {"threads", check_threads, of_any_size, {Check::repeatability, Check::layout}},
      {"repeatability",
       check_repeatability,
       {sample, resized, largest},
       all_after(Check::repeatability)},
      {"layout", check_layout, {sample, layout}, after_layout},
      {"index_width", check_index_width, {sample}},
      {"values",
       check_values,
       {sample, corner, resized, enlarged, largest, rescaled},
       all_after(Check::values)},
      {"fake", check_fake, {sample, layout, corner, resized}, {Check::trace}},
      {"trace",
       [](const Trial& trial) {
         check_functionalize(trial);
         check_trace(trial);
       },
       for_modes},
      {"gradient",
       check_gradient,
       {sample, layout, corner, resized, rescaled},
       {Check::second_gradient, Check::forward_mode}},
      {"second_gradient", check_second_gradient, for_modes},
      {"forward_mode", check_forward_mode, for_modes},
      {"vmap", check_vmap, for_modes},
  }};
}

Verdict verdict_of(const std::function<void()>& check) {
  using enum CheckResult::Status;
  using enum Verdict::Cause;
  try {
    check();
    return {.status = passed};
  } catch (const NotApplicable& reason) {
    return {.status = skipped, .detail = reason.what()};
  } catch (const StrayAccess& fault) {
    return {.status = failed, .detail = fault.what(), .cause = stray_access};
  } catch (const Mismatch& fault) {
    return {.status = failed, .detail = fault.what()};
  } catch (const SchemaViolation& fault) {
    return {.status = failed, .detail = fault.what()};
  } catch (const std::exception& error) {
    return {.status = failed, .detail = error.what(), .cause = exception};
  } catch (...) {
    return {.status = failed,
            .detail = "it throws something that is no std::exception",
            .cause = exception};
  }
}

}  // namespace

const CheckInfo& info_of(Check check) {
  static const auto infos = make_infos();
  return infos.at(static_cast<size_t>(check));
}

Verdict run_check(Check check, const Trial& trial) {
  const Attempt attempt(trial);
  (void)take_memory_fault();
  const Verdict verdict = verdict_of([&] { info_of(check).run(trial); });
  // A stray access is the cause of whatever else went wrong, but for a write that a schema forbids.
  const Verdict stray = verdict_of(require_no_stray_access);
  const bool is_violation = check == Check::schema && verdict.status == stray.status &&
                            verdict.cause == Verdict::Cause::finding;
  return stray.status == CheckResult::Status::failed && !is_violation ? stray : verdict;
}

}  // namespace strata::opchecking

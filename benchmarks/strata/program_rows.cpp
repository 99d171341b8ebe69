#include <strata/plan/compile.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <tuple>
#include <vector>

#include "library.h"
#include "programs.h"
#include "row.h"

namespace bench {
namespace {

/// A program with its arguments.
template <class Function, class Arguments>
struct Call {
  auto operator()() const { return std::apply(function, arguments); }

  /// Gives the sum of the results' absolute values, which the peer's must match.
  void annotate(benchmark::State& state) const {
    const std::vector<strata::Tensor> results = strata::tree_leaves((*this)());
    double checksum = 0;
    for (const strata::Tensor& result : results) {
      checksum += sum(abs(result.to(float64))).item<double>();
    }
    state.counters["checksum"] = checksum;
    // Or an eager time could pass for a compiled one.
    if constexpr (requires { plan_report(function); }) {
      if (const strata::PlanReport report = plan_report(function); report.interpreted_runs > 0) {
        state.SkipWithError(("it was not compiled: " + report.why_interpreted).c_str());
      }
    }
  }

  Function function;
  Arguments arguments;
};

template <class Function, class Arguments>
Call<Function, Arguments> call_of(Function function, Arguments arguments) {
  return {std::move(function), std::move(arguments)};
}

template <class Step>
double seconds_of(const Step& step) {
  const auto start = std::chrono::steady_clock::now();
  benchmark::DoNotOptimize(step());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Reports the first call of what `prepare` gives, less the fastest of the next three.
template <class Prepare>
void add_compile_row(const std::string& name, const Prepare& prepare) {
  const auto measure = [prepare](benchmark::State& state) {
    const auto call = prepare();
    while (state.KeepRunning()) {
      const double first = seconds_of(call);
      const double later = std::min({seconds_of(call), seconds_of(call), seconds_of(call)});
      state.SetIterationTime(first - later);
    }
    call.annotate(state);
    state.SetLabel(compiling.name);
  };
  // Once, because a second compilation in this process would find oneDNN's primitives cached.
  benchmark::RegisterBenchmark(name.c_str(), measure)->UseManualTime()->Iterations(1);
}

}  // namespace

void add_program_rows() {
  for_each_program([](const std::string& name, const auto& function, const auto& make_arguments) {
    const auto compiled = [=] { return call_of(strata::compile(function), make_arguments()); };
    whole_programs.row(name.c_str(), compiled);
    whole_programs.row((name + "_eager").c_str(),
                       [=] { return call_of(function, make_arguments()); });
    add_compile_row(name + "_compile", compiled);
  });
}

}  // namespace bench

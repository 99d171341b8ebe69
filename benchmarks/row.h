#pragma once

#include <benchmark/benchmark.h>

#include <type_traits>

namespace bench {

/// Rows that are summed up together. The name is the label of each.
struct Group {
  /// Adds a row. `prepare` makes the inputs, untimed, and gives the step to time. A step that does
  /// `units` units of work is reported as that many iterations. A step that has
  /// `annotate(state)` adds to the report with it, untimed.
  template <class Prepare>
  void row(const char* row_name, const Prepare& prepare, int units = 1) const {
    benchmark::RegisterBenchmark(row_name, [prepare, units, label = name](benchmark::State& state) {
      auto step = prepare();
      step();  // Fills caches, starts threads and compiles primitives.
      while (state.KeepRunningBatch(units)) {
        if constexpr (std::is_void_v<decltype(step())>) {
          step();
        } else {
          benchmark::DoNotOptimize(step());
        }
      }
      if constexpr (requires { step.annotate(state); }) {
        step.annotate(state);
      }
      state.SetLabel(label);
    });
  }

  const char* name;
};

inline constexpr Group small{"small"};
inline constexpr Group small_mixed{"small_mixed"};
inline constexpr Group large{"large"};
inline constexpr Group fourier{"fourier"};
inline constexpr Group linalg{"linalg"};
inline constexpr Group lapack{"lapack"};
inline constexpr Group training{"training"};
inline constexpr Group modes{"modes"};
inline constexpr Group whole_programs{"whole_programs"};
inline constexpr Group compiling{"compiling"};
inline constexpr Group onednn{"onednn"};

/// The rows that are written once, against whichever library.h is on the include path.
void add_shared_rows();
void add_linalg_rows();

/// The rows that each library has to write in its own way.
void add_own_rows();

/// Fourier transforms, written once as the shared rows are.
void add_fft_rows();

}  // namespace bench

#include "replay.h"

#include <fmt/ranges.h>
#include <strata/dispatch/op.h>
#include <strata/testing/replay.h>

#include <algorithm>
#include <filesystem>
#include <ostream>
#include <set>

#include "model/text.h"

namespace strata::tools {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> files_at(const fs::path& path) {
  // Whatever is wrong with a path that is no folder comes out when it is opened.
  if (std::error_code ignored; !fs::is_directory(path, ignored)) {
    return {path};
  }
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
    if (entry.path().extension() == ".jsonl" && !entry.is_directory()) {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

/// Cases of one kind, and their operators.
struct Tally {
  void add(const Op& op) {
    ++cases;
    ops.insert(op.full_name());
  }

  [[nodiscard]] std::string line(std::string_view what) const {
    return fmt::format("{} {}{}{}\n", cases, what, ops.empty() ? "" : ": ", fmt::join(ops, ", "));
  }

  int64_t cases = 0;
  std::set<std::string> ops;
};

class Replay {
 public:
  Replay(ReplayMode under, std::ostream& out) : under_(under), out_(&out) {}

  void run_path(const fs::path& path) {
    try {
      for (const fs::path& file : files_at(path)) {
        run_file(file);
      }
    } catch (const fs::filesystem_error& error) {
      fail(fmt::format("{}: cannot be searched: {}", path.string(), error.code().message()));
    }
  }

  [[nodiscard]] bool checked_nothing() const { return passed_ + failed_ == 0; }
  [[nodiscard]] bool succeeded() const { return failed_ == 0 && passed_ > 0; }
  /// The operators of the cases that were skipped.
  [[nodiscard]] const std::set<std::string>& unknown() const { return unknown_; }
  [[nodiscard]] std::string totals() const {
    return fmt::format("{} passed, {} failed, {} skipped", passed_, failed_, skipped_);
  }

  [[nodiscard]] std::string notes() const {
    const bool may_loop = under_ == ReplayMode::vmap || under_ == ReplayMode::jvp;
    return (may_loop ? looped_.line("took the loop fallback") : "") +
           (refused_.cases > 0 ? refused_.line(under_ == ReplayMode::compile
                                                   ? "ran without a plan"
                                                   : "were refused for depending on data")
                               : "");
  }

 private:
  void run_file(const fs::path& file) {
    try {
      RecordedCallReader reader(file.string());
      while (run_next(reader)) {
      }
    } catch (const IoError& error) {
      fail(error.what());
    }
  }

  /// Gives whether there was a line left.
  bool run_next(RecordedCallReader& reader) {
    try {
      const std::optional<RecordedCall> call = reader.next();
      if (call) {
        run_call(*call, reader.location());
      }
      return call.has_value();
    } catch (const IoError& error) {
      fail(error.what());
      return true;
    }
  }

  void run_call(const RecordedCall& call, std::string_view location) {
    const std::optional<Op> op = find_op(call.op);
    if (!op) {
      ++skipped_;
      unknown_.insert(printable(call.op));
      return;
    }
    const auto [mismatches, took_loop, was_refused] = replay_call(call, under_);
    if (took_loop) {
      looped_.add(*op);
    }
    if (was_refused) {
      refused_.add(*op);
    }
    if (mismatches.empty()) {
      ++passed_;
    } else {
      fail(fmt::format("{}: {} ({})", location, call.id, *op), mismatches);
    }
  }

  void fail(std::string_view report, std::span<const std::string> details = {}) {
    ++failed_;
    *out_ << "FAILED " << printable(report) << '\n';
    for (const std::string& detail : details) {
      *out_ << "  " << printable_error(detail) << '\n';
    }
    // Flushed, so that what came before survives a kernel that crashes.
    out_->flush();
  }

  ReplayMode under_;
  std::ostream* out_;
  int64_t passed_ = 0;
  int64_t failed_ = 0;
  int64_t skipped_ = 0;
  std::set<std::string> unknown_;
  Tally looped_;
  Tally refused_;
};

}  // namespace

std::vector<std::string> replay_mode_names() {
  std::vector<std::string> names(all_replay_modes.size());
  std::ranges::transform(all_replay_modes, names.begin(),
                         [](ReplayMode mode) { return to_string(mode); });
  return names;
}

bool replay_files(const ReplayOptions& options, std::ostream& out, std::ostream& err) {
  Replay replay(parse_replay_mode(options.under), out);
  for (const std::string& path : options.paths) {
    replay.run_path(path);
  }
  if (!replay.unknown().empty()) {
    err << fmt::format("strata: {}these operators are not defined: {}; use --load for a plugin\n",
                       replay.checked_nothing() ? "nothing was checked, since " : "",
                       fmt::join(replay.unknown(), ", "));
  } else if (replay.checked_nothing()) {
    err << fmt::format("strata: there are no recorded calls in {}\n",
                       fmt::join(options.paths, ", "));
  }
  out << replay.notes() << replay.totals() << '\n';
  return replay.succeeded();
}

}  // namespace strata::tools

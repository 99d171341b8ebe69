#include <strata/core/json.h>
#include <strata/modes/profiler.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <map>
#include <system_error>

namespace strata {
namespace {

int thread_number() {
  static std::atomic<int> threads{0};
  thread_local const int number = ++threads;
  return number;
}

double microseconds(std::chrono::duration<double, std::micro> time) { return time.count(); }

}  // namespace

Values Profiler::handle(const Op& op, Arguments args) {
  const Clock::time_point start = Clock::now();
  try {
    Values results = op.call(args);
    record(op, start);
    return results;
  } catch (...) {
    record(op, start);
    throw;
  }
}

void Profiler::record(const Op& op, Clock::time_point start) {
  const Clock::time_point end = Clock::now();
  const std::scoped_lock lock(mutex_);
  events_.push_back({.op = op, .thread = thread_number(), .start = start, .end = end});
}

std::vector<Profiler::Event> Profiler::events() const {
  const std::scoped_lock lock(mutex_);
  return events_;
}

void Profiler::reset() {
  const std::scoped_lock lock(mutex_);
  events_.clear();
}

std::vector<Profiler::Row> Profiler::rows() const {
  std::vector<Row> rows;
  std::map<std::string_view, size_t> positions;
  for (const Event& event : events()) {
    const auto [position, is_new] = positions.try_emplace(event.op.full_name(), rows.size());
    if (is_new) {
      rows.push_back({.op = event.op.full_name()});
    }
    ++rows[position->second].calls;
    rows[position->second].total += event.end - event.start;
  }
  std::ranges::sort(rows, std::greater(), &Row::total);
  return rows;
}

std::string Profiler::table() const {
  std::string text = fmt::format("{:>8} {:>14} {:>12}  operator\n", "calls", "total us", "mean us");
  for (const Row& row : rows()) {
    const double total = microseconds(row.total);
    text += fmt::format("{:8} {:14.1f} {:12.2f}  {}\n", row.calls, total,
                        total / static_cast<double>(row.calls), row.op);
  }
  return text;
}

void Profiler::write_chrome_trace(const std::string& path) const {
  std::ofstream file(path);
  file << R"({"traceEvents": [)";
  std::string_view separator = "\n";
  for (const Event& event : events()) {
    file << std::exchange(separator, ",\n")
         << fmt::format(R"({{"name": {}, "ph": "X", "pid": 1, "tid": {}, "ts": {}, "dur": {}}})",
                        json_string(event.op.full_name()), event.thread,
                        microseconds(event.start - origin_), microseconds(event.end - event.start));
  }
  file << "\n]}\n";
  file.close();
  if (file.fail()) {
    throw Error("{}: cannot be written: {}", path, std::generic_category().message(errno));
  }
}

}  // namespace strata

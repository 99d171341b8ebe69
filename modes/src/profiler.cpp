#include <strata/core/detail/json.h>
#include <strata/core/detail/mutex.h>
#include <strata/core/stream.h>
#include <strata/modes/profiler.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <fstream>
#include <map>
#include <mutex>
#include <system_error>

namespace strata {
namespace {

int thread_number() {
  static std::atomic<int> threads{0};
  thread_local const int number = ++threads;
  return number;
}

/// A device's kernel may only have been queued when its call returns.
void wait_for_devices(Arguments args) {
  SmallVector<Device, 2> devices;
  const auto add = [&](Device device) {
    if (!device.is_cpu() && std::ranges::count(devices, device) == 0) {
      devices.push_back(device);
    }
  };
  add(detail::device_of_call(args));
  for_each_tensor(args, [&](const Tensor& tensor) { add(tensor.device()); });
  for (const Device device : devices) {
    synchronize(device);
  }
}

}  // namespace

class Profiler::Timeline {
 public:
  /// Times are in seconds since the profiler was made.
  struct Event {
    Op op;
    int thread;
    double start;
    double duration;
  };

  [[nodiscard]] double now() const {
    return std::chrono::duration<double>(Clock::now() - origin_).count();
  }

  void record(const Op& op, double start) {
    const double end = now();
    const std::scoped_lock lock(mutex_);
    events_.push_back({op, thread_number(), start, end - start});
  }

  [[nodiscard]] std::vector<Event> events() const {
    const std::scoped_lock lock(mutex_);
    return events_;
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    events_.clear();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point origin_ = Clock::now();
  mutable detail::Mutex mutex_;
  std::vector<Event> events_;
};

Profiler::Profiler(Key key) : Mode(key), timeline_(std::make_unique<Timeline>()) {}

Profiler::~Profiler() = default;

Values Profiler::handle(const Op& op, Arguments args) {
  wait_for_devices(args);  // Earlier work is not this call's.
  const double start = timeline_->now();
  Values results;
  try {
    results = op.call(args);
    wait_for_devices(args);
  } catch (...) {
    timeline_->record(op, start);
    throw;
  }
  timeline_->record(op, start);
  return results;
}

void Profiler::reset() { timeline_->clear(); }

std::vector<Profiler::Row> Profiler::rows() const {
  std::vector<Row> rows;
  std::map<std::string_view, size_t> positions;
  for (const Timeline::Event& event : timeline_->events()) {
    const auto [position, is_new] = positions.try_emplace(event.op.full_name(), rows.size());
    if (is_new) {
      rows.push_back({.op = event.op.full_name()});
    }
    ++rows[position->second].calls;
    rows[position->second].seconds += event.duration;
  }
  std::ranges::sort(rows, std::greater(), &Row::seconds);
  return rows;
}

std::string Profiler::table() const {
  std::string text = fmt::format("{:>8} {:>14} {:>12}  operator\n", "calls", "total us", "mean us");
  for (const Row& row : rows()) {
    const double total = row.seconds * 1e6;
    text += fmt::format("{:8} {:14.1f} {:12.2f}  {}\n", row.calls, total,
                        total / static_cast<double>(row.calls), row.op);
  }
  return text;
}

void Profiler::write_chrome_trace(const std::string& path) const {
  std::ofstream file(path);
  file << R"({"traceEvents": [)";
  std::string_view separator = "\n";
  for (const Timeline::Event& event : timeline_->events()) {
    file << std::exchange(separator, ",\n")
         << fmt::format(
                R"({{"name": {}, "ph": "X", "pid": 1, "tid": {}, "ts": {:.3f}, "dur": {:.3f}}})",
                detail::json_string(event.op.full_name()), event.thread, event.start * 1e6,
                event.duration * 1e6);
  }
  file << "\n]}\n";
  file.close();
  if (file.fail()) {
    throw IoError("{}: cannot be written: {}", path, std::generic_category().message(errno));
  }
}

}  // namespace strata

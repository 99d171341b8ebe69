#include <strata/autograd/detail/pass_locals.h>
#include <strata/core/detail/json.h>
#include <strata/core/detail/mutex.h>
#include <strata/core/stream.h>
#include <strata/graph/printable.h>
#include <strata/modes/profiler.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <fstream>
#include <map>
#include <mutex>
#include <ranges>
#include <set>
#include <system_error>

#include "layer_paths.h"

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

/// Orders the stacks of modules, whichever calls of them they are.
struct StackOrder {
  bool operator()(const ModuleStack& a, const ModuleStack& b) const {
    const auto key = [](const ModuleFrame& frame) { return std::tie(frame.path, frame.type); };
    return std::ranges::lexicographical_compare(a, b, {}, key, key);
  }
};

/// Sums times for each module and those above it.
class ModuleTimes {
 public:
  void add(const ModuleStack& modules, bool is_backward, double seconds) {
    std::vector<size_t> way;
    for (const std::string& path : detail::paths_down_to(modules)) {
      way.push_back(numbers_.try_emplace({modules[0].type, path}, numbers_.size()).first->second);
      Profiler::ModuleRow& row = rows_[way];
      row.path = path;
      if (const auto frame = std::ranges::find(modules, path, &ModuleFrame::path);
          frame != modules.end()) {
        row.type = frame->type;
      }
      ++row.calls;
      (is_backward ? row.backward_seconds : row.forward_seconds) += seconds;
    }
  }

  [[nodiscard]] std::vector<Profiler::ModuleRow> rows() const {
    const auto all = std::views::values(rows_);
    return {all.begin(), all.end()};
  }

 private:
  /// In the order of their first calls, by the type of the root and the path.
  std::map<std::pair<std::string, std::string>, size_t> numbers_;
  /// By the numbers on the way from the root.
  std::map<std::vector<size_t>, Profiler::ModuleRow> rows_;
};

}  // namespace

class Profiler::Timeline {
 public:
  /// Times are in seconds since the profiler was made.
  struct Event {
    Op op;
    int thread;
    double start;
    double duration;
    bool is_backward;
    /// It lasts as long as the profiler.
    const ModuleStack* modules;
  };

  [[nodiscard]] double now() const {
    return std::chrono::duration<double>(Clock::now() - origin_).count();
  }

  void record(const Op& op, double start) {
    const double end = now();
    const ModuleStack& modules = current_modules();
    const std::scoped_lock lock(mutex_);
    events_.push_back({op, thread_number(), start, end - start,
                       autograd::PassLocals::current() != nullptr,
                       &*stacks_.insert(modules).first});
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
  std::set<ModuleStack, StackOrder> stacks_;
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

std::vector<Profiler::ModuleRow> Profiler::module_rows() const {
  ModuleTimes times;
  // A call such as `map` ends after those that it has made, whose time must not count twice.
  std::map<int, std::vector<Timeline::Event>> ended;
  for (const Timeline::Event& event : timeline_->events()) {
    double own = event.duration;
    std::vector<Timeline::Event>& earlier = ended[event.thread];
    for (; !earlier.empty() && earlier.back().start >= event.start; earlier.pop_back()) {
      own -= earlier.back().duration;
    }
    earlier.push_back(event);
    times.add(*event.modules, event.is_backward, std::max(own, 0.0));
  }
  return times.rows();
}

std::string Profiler::module_table() const {
  std::string text =
      fmt::format("{:>8} {:>14} {:>14}  module\n", "calls", "forward us", "backward us");
  for (const ModuleRow& row : module_rows()) {
    text +=
        fmt::format("{:8} {:14.1f} {:14.1f}  {}{}\n", row.calls, row.forward_seconds * 1e6,
                    row.backward_seconds * 1e6, row.path.empty() ? "(root)" : printable(row.path),
                    row.type.empty() ? "" : ": " + printable(row.type));
  }
  return text;
}

void Profiler::write_chrome_trace(const std::string& path) const {
  std::ofstream file(path);
  file << R"({"traceEvents": [)";
  std::string_view separator = "\n";
  for (const Timeline::Event& event : timeline_->events()) {
    const std::string layer =
        event.modules->empty()
            ? ""
            : fmt::format(R"(, "args": {{"module": {}, "backward": {}}})",
                          detail::json_string(event.modules->back().path), event.is_backward);
    file << std::exchange(separator, ",\n")
         << fmt::format(
                R"({{"name": {}, "ph": "X", "pid": 1, "tid": {}, "ts": {:.3f}, "dur": {:.3f}{}}})",
                detail::json_string(event.op.full_name()), event.thread, event.start * 1e6,
                event.duration * 1e6, layer);
  }
  file << "\n]}\n";
  file.close();
  if (file.fail()) {
    throw IoError("{}: cannot be written: {}", path, std::generic_category().message(errno));
  }
}

}  // namespace strata

#include "model/picture.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/inputs.h"
#include "model/text.h"

namespace strata::tools {
namespace {

// In pixels.
constexpr int margin = 12;
constexpr int nesting = 10;
constexpr int letter = 7;
constexpr int row_height = 22;
constexpr int row_gap = 12;
constexpr int title_height = 20;
constexpr int lane_width = 9;

constexpr size_t most_letters = 1000;

constexpr std::string_view style = R"(<style>
text{font:11.5px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1f2937}
.note{fill:#6b7280}.title{fill:#1e4f8f}
.module{fill:#3b82f6;fill-opacity:.06;stroke:#9db8dc}
.call{fill:#fff;stroke:#9ca3af}.end{fill:#fef3c7;stroke:#d6a22c}
.edge{fill:none;stroke:#6b7280;marker-end:url(#tip)}
</style>
<marker id="tip" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="6" markerHeight="6" orient="auto">
<path d="M0 0L6 3L0 6z" fill="#6b7280"/></marker>
<rect width="100%" height="100%" fill="#fff"/>
)";

std::string xml(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    escaped += c == '<' || c == '>' || c == '&' ? fmt::format("&#{};", int{c}) : std::string{c};
  }
  return escaped;
}

struct Row {
  const Node* node;
  /// The boxes around it, outermost first.
  ModuleStack boxes;
  /// The module that consists of this call alone, and so needs no box.
  std::string module;
  std::string what;
  std::string result;
  int top = 0;
};

/// `frame`'s path from the innermost of `boxes`.
std::string name_within(std::span<const ModuleFrame> boxes, const ModuleFrame& frame) {
  const std::string prefix = boxes.empty() ? "" : boxes.back().path + '.';
  return frame.path.substr(frame.path.starts_with(prefix) ? prefix.size() : 0);
}

std::vector<Row> rows_of(const ExportedProgram& program) {
  std::vector<Row> rows;
  for (const Node* const input : user_inputs(program)) {
    rows.push_back({input, {}, {}, input->name(), describe(input->results()[0])});
  }
  for (const Node* const node : program.graph.nodes()) {
    if (node->op() && !node->results().empty()) {
      const std::string& name = node->op()->name();
      Row row{node,
              node->modules,
              {},
              name.starts_with("aten::") ? name.substr(6) : name,
              describe(node->results()[0])};
      std::erase_if(row.boxes, [](const ModuleFrame& frame) { return frame.path.empty(); });
      rows.push_back(std::move(row));
    }
  }
  rows.push_back({&program.graph.output(), {}, {}, "return", {}});
  for (size_t i = 1; i + 1 < rows.size(); ++i) {
    ModuleStack& boxes = rows[i].boxes;
    while (!boxes.empty() && std::ranges::count(rows[i - 1].boxes, boxes.back()) == 0 &&
           std::ranges::count(rows[i + 1].boxes, boxes.back()) == 0) {
      const ModuleFrame own = std::move(boxes.back());
      boxes.pop_back();
      rows[i].module =
          name_within(boxes, own) + (rows[i].module.empty() ? "" : ".") + rows[i].module;
    }
  }
  return rows;
}

class Picture {
 public:
  explicit Picture(const ExportedProgram& program) : rows_(rows_of(program)) {
    size_t depth = 0;
    size_t letters = 36;
    for (const Row& row : rows_) {
      depth = std::max(depth, row.boxes.size());
      letters = std::max(letters, row.module.size() + row.what.size() + row.result.size() + 6);
    }
    left_ = margin + nesting * static_cast<int>(depth);
    right_ = left_ + letter * static_cast<int>(std::min(letters, most_letters));
  }

  std::string draw() && {
    for (Row& row : rows_) {
      move_to(row.boxes);
      row.top = y_;
      draw_row(row);
      y_ += row_height + row_gap;
    }
    draw_edges();
    const int width = lanes_left() + lane_width * static_cast<int>(lane_ends_.size()) + margin;
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}">)"
        "\n{2}{3}{4}</svg>\n",
        width, y_, style, boxes_, marks_);
  }

 private:
  [[nodiscard]] int lanes_left() const { return right_ + left_; }

  void move_to(const ModuleStack& wanted) {
    const size_t kept = std::ranges::mismatch(open_, wanted).in1 - open_.begin();
    for (; open_.size() > kept; open_.pop_back(), tops_.pop_back()) {
      const int inset = nesting * static_cast<int>(open_.size() - 1);
      y_ += 6;
      boxes_ += fmt::format(R"(<rect class="module" x="{}" y="{}" width="{}" height="{}" rx="6"/>)"
                            "\n",
                            margin + inset, tops_.back(), right_ + left_ - 2 * (margin + inset),
                            y_ - row_gap - tops_.back());
    }
    for (const ModuleFrame& frame : std::span(wanted).subspan(kept)) {
      marks_ += fmt::format(
          R"(<text class="title" x="{}" y="{}">{} <tspan class="note">{}</tspan></text>)"
          "\n",
          margin + nesting * static_cast<int>(open_.size()) + 6, y_ + 14,
          xml(name_within(open_, frame)), xml(short_type(frame.type)));
      open_.push_back(frame);
      tops_.push_back(y_);
      y_ += title_height;
    }
  }

  void draw_row(const Row& row) {
    const int baseline = row.top + 15;
    marks_ +=
        fmt::format(R"(<rect class="{}" x="{}" y="{}" width="{}" height="{}" rx="4"/>)"
                    R"(<text x="{}" y="{}"><tspan class="title">{}</tspan>{}{}</text>)"
                    R"(<text class="note" x="{}" y="{}" text-anchor="end">{}</text>)"
                    "\n",
                    row.node->op() ? "call" : "end", left_, row.top, right_ - left_, row_height,
                    left_ + 7, baseline, xml(row.module), row.module.empty() ? "" : " ",
                    xml(row.what), right_ - 7, baseline, xml(row.result));
  }

  void draw_edges() {
    std::map<const Node*, size_t> places;
    std::map<size_t, std::set<size_t>> readers;
    for (const Row& row : rows_) {
      for (const Operand& operand : row.node->operands()) {
        for (const Port& port : operand.ports()) {
          if (const auto source = places.find(port.node); source != places.end()) {
            readers[source->second].insert(places.size());
          }
        }
      }
      places.emplace(row.node, places.size());
    }
    for (auto& [source, targets] : readers) {
      const int top = rows_[source].top;
      if (targets.erase(source + 1) > 0) {
        marks_ += fmt::format(R"(<path class="edge" d="M{} {}V{}"/>)"
                              "\n",
                              right_ - 24, top + row_height, rows_[source + 1].top);
      }
      const int x =
          targets.empty() ? 0 : lanes_left() + lane_width * lane_for(source, *targets.rbegin());
      for (const size_t target : targets) {
        marks_ += fmt::format(R"(<path class="edge" d="M{0} {1}H{2}V{3}H{0}"/>)"
                              "\n",
                              right_, top + 16, x, rows_[target].top + 7);
      }
    }
  }

  /// The nearest lane that is free from row `first` on, which is then taken until row `last`.
  int lane_for(size_t first, size_t last) {
    auto lane = std::ranges::find_if(lane_ends_, [&](size_t end) { return end <= first; });
    lane = lane != lane_ends_.end() ? lane : lane_ends_.insert(lane, 0);
    *lane = last;
    return static_cast<int>(lane - lane_ends_.begin());
  }

  std::vector<Row> rows_;
  int left_;
  int right_;
  int y_ = margin;
  ModuleStack open_;
  std::vector<int> tops_;
  std::vector<size_t> lane_ends_;
  std::string boxes_;
  std::string marks_;
};

}  // namespace

std::string picture_of(const ExportedProgram& program) { return Picture(program).draw(); }

}  // namespace strata::tools

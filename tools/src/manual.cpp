#include "manual.h"

#include <fmt/ranges.h>
#include <strata/dispatch/op.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <set>

#include "functions.h"

namespace strata::tools {
namespace {

constexpr std::string_view introduction = R"(# Operators

Operators have PyTorch's names, arguments and semantics, and each has a C++ function. The function's header, within
`<strata/...>`, says what it does and where it differs. `<strata/strata.h>` includes all but `long_names.h` and the two
`low_level.h`.

A row holds an operator's forms: `add` gives a new tensor, `add_` writes to its first argument, and `add_out` to a
tensor that [you provide](tensors.md#views-and-writes). A *primitive* has its own kernel and rules. A *composite* is
made of other operators, so modes and traces see its parts. An operator with no namespace here is in `aten`.

`strata ops NAME` gives each schema, those of the in-place and `out` overloads too, and what runs at each key.
`strata ops --markdown` prints this page from the registry and the headers.
)";

struct ManualTopic {
  std::string_view title;
  /// Without their folder or extension.
  std::vector<std::string_view> headers;
};

/// In the page's order. A header that is not here makes a topic of its own, at the end.
const std::vector<ManualTopic>& manual_topics() {
  static const std::vector<ManualTopic> topics = {
      {"Creating tensors", {"factories"}},
      {"Random sampling and dropout", {"random", "distributions"}},
      {"Copying and casting", {"copy", "promotion"}},
      {"Pointwise math", {"pointwise", "numbers"}},
      {"Special functions", {"special", "special_functions", "polynomials"}},
      {"Comparison and logic", {"comparison"}},
      {"Bitwise operators", {"bitwise"}},
      {"Reductions and running totals", {"reductions", "cumulative"}},
      {"Sorting, searching and counting", {"sorting"}},
      {"Statistics and sampled functions", {"statistics", "calculus"}},
      {"Linear algebra", {"matmul", "linalg"}},
      {"Matrix decompositions", {"decompositions"}},
      {"Norms and distances", {"norms"}},
      {"Fourier transforms", {"fft"}},
      {"Views and reshaping", {"views"}},
      {"Copies of views", {"view_copies"}},
      {"Joining and splitting", {"joining"}},
      {"Rearranging and padding", {"rearranging", "padding"}},
      {"Indexing, gathering and scattering", {"indexing", "advanced_indexing"}},
      {"Activations", {"activations", "softmax"}},
      {"Convolution", {"convolution"}},
      {"Pooling", {"pooling", "fractional_pooling"}},
      {"Normalization", {"normalization"}},
      {"Attention and recurrent layers", {"attention", "recurrent"}},
      {"Embeddings", {"embedding"}},
      {"Resizing and warping images", {"resampling"}},
      {"Losses", {"losses", "label_losses"}},
      {"Quantised models", {"narrow", "quantized", "quantized_matmul"}},
      {"Control flow",
       {"associative_scan", "checkpoint", "cond", "custom_root", "map", "scan", "switch_case",
        "while_loop"}},
      {"Synonyms", {"synonyms", "long_names"}},
      {"Low-level operators", {"low_level"}},
  };
  return topics;
}

/// A topic's place in the page, and its title.
std::pair<size_t, std::string> topic_of(const std::string& header) {
  std::string stem = std::filesystem::path(header).stem();
  const std::vector<ManualTopic>& topics = manual_topics();
  const auto topic = std::ranges::find_if(
      topics, [&](const ManualTopic& each) { return std::ranges::count(each.headers, stem) > 0; });
  if (topic != topics.end()) {
    return {topic - topics.begin(), std::string(topic->title)};
  }
  std::ranges::replace(stem, '_', ' ');
  stem[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(stem[0])));
  return {topics.size(), stem};
}

/// An operator with its in-place and `out` forms.
struct ManualRow {
  std::set<std::string> overloads;
  std::set<std::string> functions;
  std::set<std::string_view> kinds;
  std::string header;
};

/// The name of an in-place form's operator, if that exists, and otherwise the operator's own.
std::string row_name(const Op& op) {
  const std::string& name = op.name();
  if (!op.schema().is_mutating() || !name.ends_with('_')) {
    return name;
  }
  std::string pure = name.substr(0, name.size() - 1);
  if (const size_t at = name.find("::__i"); at != std::string::npos) {
    pure = std::string(name).erase(at + 4, 1);
  }
  return std::ranges::count(all_ops(), pure, &Op::name) > 0 ? pure : name;
}

/// As code, in a table's cell.
std::string code_cell(std::string text) {
  if (const size_t bar = text.find('|'); bar != std::string::npos) {
    text.insert(bar, 1, '\\');
  }
  return fmt::format("`{}`", text);
}

void add_to_row(ManualRow& row, const Op& op, const DeclaredFunction& function, bool is_form) {
  row.header = function.header;
  row.functions.insert(function.name);
  if (has_out_function(function)) {
    row.functions.insert(function.name + "_out");
  }
  if (!is_form) {
    row.overloads.insert(op.schema().overload.empty() ? "default" : op.schema().overload);
    row.kinds.insert(op.is_composite() ? "composite" : "primitive");
  }
}

}  // namespace

std::string operator_manual() {
  std::map<std::pair<size_t, std::string>, std::map<std::string, ManualRow>> topics;
  for (const Op& op : all_ops()) {
    if (!is_built_in(op) || is_out_form(op)) {
      continue;
    }
    const std::string name = row_name(op);
    for (const DeclaredFunction& function : functions_of(op)) {
      ManualRow& row =
          topics[topic_of(function.header)][name.substr(name.starts_with("aten::") ? 6 : 0)];
      add_to_row(row, op, function, name != op.name());
    }
  }
  std::string text(introduction);
  for (const auto& [topic, rows] : topics) {
    text += fmt::format(
        "\n## {}\n\n| operator | C++ | header | overloads | kind |\n|---|---|---|---|---|\n",
        topic.second);
    for (const auto& [name, row] : rows) {
      std::vector<std::string> functions;
      std::ranges::transform(row.functions, std::back_inserter(functions), code_cell);
      text += fmt::format("| `{}` | {} | `{}` | {} | {} |\n", name, fmt::join(functions, ", "),
                          row.header, fmt::join(row.overloads, ", "), fmt::join(row.kinds, ", "));
    }
  }
  return text;
}

}  // namespace strata::tools

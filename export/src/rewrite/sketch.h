#pragma once

#include <strata/export/rewrite.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "rewrite/terms.h"

// A pattern can be traced only once it is known what it is given. A *sketch* finds that out: it is
// the pattern's calls on made-up tensors, whether or not they suit those calls. Nothing rests on
// it, since each place that it proposes is then compared with a real trace.
namespace strata::rewriting {

/// A graph with its terms.
struct Outline {
  Outline(Graph traced, const TermOptions& options);

  Graph graph;
  Terms terms;
  /// Null for one that is no tensor.
  std::vector<const Item*> results;
};

struct Sketch {
  /// Its composites are whole.
  std::unique_ptr<Outline> calls;
  /// The results that no other is computed from, by position.
  std::vector<size_t> roots = {};
  /// For each composite, the ways in which it may have been taken apart.
  std::unordered_map<const Term*, const std::vector<std::unique_ptr<Outline>>*> variants = {};
};

class Sketches {
 public:
  /// Throws GraphError for a pattern that could match nowhere.
  Sketches(const detail::PatternRule& rule, const std::vector<Tensor>& examples);

  [[nodiscard]] const std::vector<Sketch>& all() const { return sketches_; }
  /// What a sketch was given for each parameter that is a number.
  [[nodiscard]] const std::vector<std::optional<Scalar>>& markers() const { return markers_; }

  /// Calls the pattern, but throws before it can index a list of results beyond its end.
  [[nodiscard]] Values call_pattern(Arguments args) const;

 private:
  void add(const std::vector<TensorSpec>& specs, bool pads_lists);
  void check(const Sketch& sketch) const;
  [[nodiscard]] std::optional<Fragment> try_trace(const std::vector<TensorSpec>& specs) const;
  void add_variants(Sketch& sketch, const Term& call);

  const detail::PatternRule& rule_;
  std::vector<std::optional<Scalar>> markers_;
  std::vector<Sketch> sketches_;
  std::vector<std::string> wirings_;
  std::map<std::string, std::vector<std::unique_ptr<Outline>>> variants_;
  /// How long a list the pattern needs of each of its calls that give one.
  std::vector<size_t> list_lengths_;
};

/// What a pattern might be given at one place.
struct Proposal {
  friend bool operator==(const Proposal&, const Proposal&);

  /// The tensor parameters, and then what each result of the pattern stands for if it is a root.
  std::vector<const Item*> items;
  /// One for each parameter.
  std::vector<std::optional<Scalar>> numbers;
};

/// The proposals for which the last root of `sketch` would be `anchor`, most literal first.
[[nodiscard]] std::vector<Proposal> propose(const Sketches& sketches, const Sketch& sketch,
                                            const Item& anchor);

}  // namespace strata::rewriting

#include <strata/core/promotion.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "builtin.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

/// One for each dimension: its letter, or for a dimension of an ellipsis its place counted from the
/// ellipsis's end, as -1, -2 and so on. Sorted, they are in the order of an implicit result.
using Labels = Dims;

bool has(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) != 0; }

int64_t place_of(const Labels& labels, int64_t label) {
  return std::ranges::find(labels, label) - labels.begin();
}

template <class Predicate>
Labels those(const Labels& labels, const Predicate& is_wanted) {
  Labels some;
  std::ranges::copy_if(labels, std::back_inserter(some), is_wanted);
  return some;
}

Labels chained(std::initializer_list<Labels> lists) {
  Labels all;
  for (const Labels& list : lists) {
    std::ranges::copy(list, std::back_inserter(all));
  }
  return all;
}

std::string label_name(int64_t label) {
  return label < 0 ? fmt::format("dimension {} of '...'", label)
                   : fmt::format("label '{}'", static_cast<char>(label));
}

/// What the equation says of one operand, or of the result.
struct Subscripts {
  explicit Subscripts(std::string_view text) {
    for (size_t i = 0; i < text.size(); ++i) {
      const char c = text[i];
      if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
        (has_ellipsis ? after : before).push_back(c);
      } else if (!has_ellipsis && text.substr(i).starts_with("...")) {
        has_ellipsis = true;
        i += 2;
      } else if (c != ' ') {
        throw ValueError(
            "argument 'equation' has the subscripts '{}', but may have only letters and one '...'",
            text);
      }
    }
  }

  [[nodiscard]] int64_t letters() const { return std::ssize(before) + std::ssize(after); }

  /// The labels, where the ellipsis, if there is one, stands for `count` dimensions.
  [[nodiscard]] Labels labels(int64_t count) const {
    Labels middle;
    for (int64_t label = -count; has_ellipsis && label < 0; ++label) {
      middle.push_back(label);
    }
    return chained({before, middle, after});
  }

  Labels before;
  bool has_ellipsis = false;
  Labels after;
};

/// An operand, or a product of some.
struct Term {
  [[nodiscard]] Shape sizes_of(const Labels& some) const {
    Shape sizes;
    for (const int64_t label : some) {
      sizes.push_back(tensor.sym_size(place_of(labels, label)));
    }
    return sizes;
  }

  [[nodiscard]] Dims dims_of(const Labels& some) const {
    Dims dims;
    for (const int64_t label : some) {
      dims.push_back(place_of(labels, label));
    }
    return dims;
  }

  /// A stack of matrices, whose three dimensions each merge those of some labels.
  [[nodiscard]] Tensor as_stack(const Labels& batch, const Labels& rows,
                                const Labels& columns) const {
    return reshape(permute(tensor, dims_of(chained({batch, rows, columns}))),
                   {numel(sizes_of(batch)), numel(sizes_of(rows)), numel(sizes_of(columns))});
  }

  /// Leaves each label only once, by taking diagonals.
  void merge_repeats(size_t operand) {
    for (int64_t dim = 0; dim < std::ssize(labels); ++dim) {
      const int64_t label = labels[dim];
      const int64_t first = place_of(labels, label);
      if (first == dim) {
        continue;
      }
      if (!expect(tensor.sym_size(first) == tensor.sym_size(dim))) {
        throw ShapeError("operand {} repeats {} for the sizes {} and {}, which must be equal",
                         operand, label_name(label), tensor.sym_size(first), tensor.sym_size(dim));
      }
      tensor = movedim(diagonal(tensor, 0, first, dim), -1, first);
      labels.erase(labels.begin() + dim--);
    }
  }

  /// Drops the dimensions of size 1, which is all that broadcasting them takes.
  void drop_ones() {
    const Labels ones =
        those(labels, [&](int64_t label) { return guard_or_false(sizes_of({label}).back() == 1); });
    if (!ones.empty()) {
      tensor = squeeze(tensor, dims_of(ones));
      labels = those(labels, [&](int64_t label) { return !has(ones, label); });
    }
  }

  void sum_all_but(const Labels& kept) {
    const Labels summed = those(labels, [&](int64_t label) { return !has(kept, label); });
    if (!summed.empty()) {
      tensor = sum(tensor, dims_of(summed));
      labels = those(labels, [&](int64_t label) { return has(kept, label); });
    }
  }

  Tensor tensor;
  Labels labels;
};

std::vector<Term> parse_operands(std::string_view text, const std::vector<Tensor>& tensors) {
  if (const auto count = std::ranges::count(text, ',') + 1; count != std::ssize(tensors)) {
    throw ValueError("argument 'equation' has subscripts for {} operands, but 'tensors' holds {}",
                     count, tensors.size());
  }
  std::vector<Term> terms;
  for (const Tensor& tensor : tensors) {
    const std::string_view own = text.substr(0, text.find(','));
    text.remove_prefix(std::min(own.size() + 1, text.size()));
    const Subscripts subscripts(own);
    Term term{tensor, subscripts.labels(tensor.dim() - subscripts.letters())};
    if (std::ssize(term.labels) != tensor.dim()) {
      throw ShapeError("operand {} has shape {}, which does not fit its subscripts '{}'",
                       terms.size(), tensor.sym_sizes(), own);
    }
    terms.push_back(std::move(term));
  }
  return terms;
}

/// `used` holds the operands' labels, as often as the equation names them.
Labels parse_result(std::optional<std::string_view> text, const Labels& used) {
  const int64_t ellipsis = used.empty() ? 0 : -std::min<int64_t>(std::ranges::min(used), 0);
  if (!text) {
    Labels once = those(
        used, [&](int64_t label) { return label >= 0 && std::ranges::count(used, label) == 1; });
    std::ranges::sort(once);
    return chained({Subscripts("...").labels(ellipsis), once});
  }
  Labels labels = Subscripts(*text).labels(ellipsis);
  for (const int64_t label : labels) {
    if (!has(used, label) || std::ranges::count(labels, label) > 1) {
      throw ValueError("the result in argument 'equation' has {} {}", label_name(label),
                       has(used, label) ? "more than once" : "but no operand has it");
    }
  }
  return labels;
}

void check_sizes(const std::vector<Term>& terms) {
  std::map<int64_t, SymInt> sizes;
  for (size_t operand = 0; operand < terms.size(); ++operand) {
    for (const int64_t label : terms[operand].labels) {
      const SymInt size = terms[operand].sizes_of({label}).back();
      if (const SymInt earlier = sizes.emplace(label, size).first->second;
          !expect(earlier == size)) {
        throw ShapeError("{} has size {} in operand {}, but size {} in an earlier one",
                         label_name(label), size, operand, earlier);
      }
    }
  }
}

/// The product of two terms, summed over every label that is not `needed` afterward.
Term contract(Term a, Term b, const Labels& needed) {
  a.sum_all_but(chained({needed, b.labels}));
  b.sum_all_but(chained({needed, a.labels}));
  const Labels shared = those(a.labels, [&](int64_t label) { return has(b.labels, label); });
  const Labels batch = those(shared, [&](int64_t label) { return has(needed, label); });
  const Labels inner = those(shared, [&](int64_t label) { return !has(needed, label); });
  const Labels rows = those(a.labels, [&](int64_t label) { return !has(shared, label); });
  const Labels columns = those(b.labels, [&](int64_t label) { return !has(shared, label); });

  Tensor left = a.as_stack(batch, rows, inner);
  Tensor right = b.as_stack(batch, inner, columns);
  if (!is_inexact(left.dtype()) && !is_inexact(right.dtype())) {  // A sum may have widened one.
    const DType dtype = promote_types(left.dtype(), right.dtype());
    left = to(left, dtype);
    right = to(right, dtype);
  }
  return {reshape(inner.empty() ? left * right : bmm(left, right),
                  joined(a.sizes_of(chained({batch, rows})), b.sizes_of(columns))),
          chained({batch, rows, columns})};
}

/// Removes the two terms that step number `step` of `path` names, and gives them.
std::pair<Term, Term> take_pair(std::vector<Term>& terms, const Dims& path, size_t step) {
  const auto [first, second] = std::minmax(path[2 * step], path[(2 * step) + 1]);
  if (first < 0 || first == second || second >= std::ssize(terms)) {
    throw ValueError("argument 'path' is {}, but its pair {} must name two of the {} operands left",
                     path, step, terms.size());
  }
  std::pair<Term, Term> pair(terms[first], terms[second]);
  terms.erase(terms.begin() + second);
  terms.erase(terms.begin() + first);
  return pair;
}

/// The number of elements in the product of terms `first` and `second`.
SymInt product_size(const std::vector<Term>& terms, int64_t first, int64_t second, Labels needed) {
  for (int64_t i = 0; i < std::ssize(terms); ++i) {
    needed = i == first || i == second ? needed : chained({needed, terms[i].labels});
  }
  const Term& a = terms[first];
  const Term& b = terms[second];
  return numel(joined(
      a.sizes_of(those(a.labels, [&](int64_t label) { return has(needed, label); })),
      b.sizes_of(those(
          b.labels, [&](int64_t label) { return has(needed, label) && !has(a.labels, label); }))));
}

/// The first two terms, unless their product outgrows all terms together and another is known to
/// be smaller.
Dims next_pair(const std::vector<Term>& terms, const Labels& result) {
  Dims best = {0, 1};
  if (terms.size() == 2) {
    return best;
  }
  SymInt least = product_size(terms, 0, 1, result);
  SymInt total = 0;
  for (const Term& term : terms) {
    total += term.tensor.sym_numel();
  }
  for (int64_t second = 2; second < std::ssize(terms) && is_known(least > total); ++second) {
    for (int64_t first = 0; first < second; ++first) {
      if (const SymInt size = product_size(terms, first, second, result); is_known(size < least)) {
        least = size;
        best = {first, second};
      }
    }
  }
  return best;
}

Term contract_all(std::vector<Term> terms, const Labels& result, const std::optional<Dims>& path) {
  for (Term& term : terms) {
    term.drop_ones();
  }
  check_sizes(terms);
  if (path && path->size() != 2 * (terms.size() - 1)) {
    throw ValueError("argument 'path' is {}, but {} operands need {} pairs", *path, terms.size(),
                     terms.size() - 1);
  }
  for (size_t step = 0; terms.size() > 1; ++step) {
    auto [a, b] =
        path ? take_pair(terms, *path, step) : take_pair(terms, next_pair(terms, result), 0);
    Labels needed = result;
    for (const Term& term : terms) {
      needed = chained({needed, term.labels});
    }
    // A path counts each product as the last operand.
    terms.insert(path ? terms.end() : terms.begin(), contract(std::move(a), std::move(b), needed));
  }
  return terms[0];
}

Tensor einsum_composite(const std::string& equation, const std::vector<Tensor>& tensors,
                        const std::optional<Dims>& path) {
  const std::string_view text = equation;
  const size_t arrow = text.find("->");
  std::vector<Term> terms = parse_operands(text.substr(0, arrow), tensors);
  Labels used;
  for (size_t i = 0; i < terms.size(); ++i) {
    used = chained({used, terms[i].labels});
    terms[i].merge_repeats(i);
  }
  const Labels result = parse_result(
      arrow == std::string_view::npos ? std::nullopt : std::optional(text.substr(arrow + 2)), used);

  Term last = terms.size() == 1 ? terms[0] : contract_all(std::move(terms), result, path);
  last.sum_all_but(result);
  for (const int64_t label : result) {
    if (!has(last.labels, label)) {  // It was dropped for having size 1.
      last = {unsqueeze(last.tensor, -1), chained({last.labels, {label}})};
    }
  }
  return permute(last.tensor, last.dims_of(result));
}

}  // namespace

Tensor einsum(const std::string& equation, const std::vector<Tensor>& tensors) {
  return call<"aten::einsum">(equation, tensors, std::optional<Dims>());
}

void define_einsum_ops(Builtins& libs) {
  libs.aten.define("einsum(str equation, Tensor[] tensors, *, int[]? path=None) -> Tensor")
      .tag(Tag::autocast_narrow)
      .composite(einsum_composite);
}

}  // namespace strata

#include "rewrite/compare.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "tensors.h"

namespace strata::rewriting {
namespace {

bool are_equal(const Scalar& a, const Scalar& b) {
  if (a.is_symbolic() || b.is_symbolic()) {
    return a.kind() == b.kind() &&
           (a.is_integer() ? is_known(a.to_sym_int() == b.to_sym_int())
                           : a.is_symbolic() == b.is_symbolic() && a.word() == b.word());
  }
  if (a.is_complex() || b.is_complex()) {
    return a.kind() == b.kind() && a.word() == b.word() && a.imag_word() == b.imag_word();
  }
  if (!a.is_floating() && !b.is_floating()) {
    return a.word() == b.word();
  }
  const auto x = a.to<double>();
  const auto y = b.to<double>();
  return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
}

int64_t rank_of(std::span<const Item* const> items) {
  return !items.empty() && items[0] != nullptr && items[0]->example ? items[0]->example->spec.dim()
                                                                    : 0;
}

/// What a negative number in argument `index` counts back from, or 0 if it is no dimension.
int64_t wrapping_rank(const Term& term, size_t index) {
  const std::string& name = term.op.schema().arguments[index].name;
  const bool is_dim = name == "dim" || name == "dim0" || name == "dim1" || name == "dims";
  return is_dim && term.op.name().starts_with("aten::") && !term.op.is_composite()
             ? std::max(rank_of(term.operands[0].items), rank_of(term.results))
             : 0;
}

bool are_equal(const Value& a, const Value& b, int64_t rank) {
  const std::vector<Scalar> first = detail::numbers_in(a);
  const std::vector<Scalar> second = detail::numbers_in(b);
  if (a.kind() == Value::Kind::generator) {
    return b.kind() == a.kind() && a.as<Generator>() == b.as<Generator>();
  }
  if (first.empty() || a.kind() >= Value::Kind::int_lists) {
    return a.kind() != Value::Kind::callable && to_string(a) == to_string(b);
  }
  const auto wrapped = [&](const Scalar& number) {
    const bool wraps = number.is_integer() && !number.is_symbolic() && number.word() < 0;
    return wraps ? Scalar(number.word() + rank) : number;
  };
  return std::ranges::equal(first, second, [&](const Scalar& x, const Scalar& y) {
    return are_equal(wrapped(x), wrapped(y));
  });
}

/// `add.Scalar` is `add.Tensor` of a number.
bool are_one_operator(const Op& a, const Op& b) {
  return a == b || (a.name() == b.name() && a.name().starts_with("aten::") &&
                    a.has_tag(Tag::pointwise) && b.has_tag(Tag::pointwise) &&
                    std::ranges::equal(a.schema().arguments, b.schema().arguments, {},
                                       &Parameter::name, &Parameter::name));
}

/// Whether two views pick the same elements, as `t` and `permute` may.
bool are_one_view(const Item& a, const Item& b) {
  const auto base_of = [](const Item& view) -> const TensorSpec* {
    const Term& term = *view.source.term;
    const bool is_plain = term.op.has_tag(Tag::view) && !term.op.has_tag(Tag::non_differentiable) &&
                          !term.op.has_tag(Tag::addresses_storage);
    const Item* const base = is_plain ? term.passed_on() : nullptr;
    return base != nullptr && base->example ? &base->example->spec : nullptr;
  };
  const TensorSpec* const first = base_of(a);
  const TensorSpec* const second = base_of(b);
  if (first == nullptr || second == nullptr || !have_same_strides(*first, *second) ||
      !have_same_strides(a.example->spec, b.example->spec) ||
      !are_same_steps(a.example->spec.offset - first->offset,
                      b.example->spec.offset - second->offset)) {
    return false;
  }
  // Where two elements of the base share an address, the geometry does not say which is meant.
  std::vector<bool> is_placed(first->dim());
  SymInt extent = 1;
  for (int64_t round = 0; round < first->dim(); ++round) {
    for (int64_t d = 0; d < first->dim(); ++d) {
      if (!is_placed[d] &&
          (is_known(first->shape[d] == 1) || are_same_steps(first->strides[d], extent))) {
        is_placed[d] = true;
        extent *= first->shape[d];
      }
    }
  }
  return std::ranges::count(is_placed, false) == 0;
}

/// A graph reads a constant by reference, so equal elements now are not enough. But a trace holds
/// a tensor made from host data only to copy it.
bool is_captured(const Item& own, const Item& item) {
  if (!item.held.defined()) {
    return false;
  }
  if (own.held.shares_storage(item.held)) {
    return identical(own.held.spec(), item.held.spec()) &&
           own.held.requires_grad() == item.held.requires_grad();
  }
  const auto is_only_copied = [](const Item& each) {
    return std::ranges::all_of(each.users,
                               [](const Term* user) { return user->op.name() == "aten::clone"; });
  };
  return is_only_copied(own) && is_only_copied(item) &&
         detail::constant_key(own.held) == detail::constant_key(item.held);
}

class Comparison {
 public:
  Comparison(const Outline& pattern, const Proposal& proposal)
      : pattern_(pattern),
        roots_(std::span(proposal.items).subspan(pattern.graph.inputs().size())),
        found_{{proposal.items.begin(), proposal.items.end() - std::ssize(roots_)}} {}

  std::optional<Occurrence> run() && {
    if (roots_.size() != pattern_.results.size()) {
      return std::nullopt;
    }
    for (size_t i = 0; i < roots_.size(); ++i) {
      if (roots_[i] != nullptr) {
        if (!same(pattern_.results[i], roots_[i])) {
          return std::nullopt;
        }
        collect(pattern_.results[i], roots_[i]);
      }
    }
    for (const Item* const result : pattern_.results) {
      const auto twin = twins_.find(result);
      if (twin == twins_.end()) {
        return std::nullopt;
      }
      found_.results.push_back(twin->second);
    }
    if (!agree_on_grad_mode() || !agree_on_order()) {
      return std::nullopt;
    }
    for (const auto& [own, term] : pairs_) {
      found_.terms.push_back(term);
    }
    found_.note = note_of_whole();
    return std::move(found_);
  }

 private:
  /// How the operands of two equal calls line up.
  enum class Way : uint8_t { differ, in_order, swapped, first_only };

  bool same(const Item* own, const Item* item) {
    if (own == nullptr || item == nullptr) {
      return own == item;
    }
    if (own->source.term == nullptr) {
      return own->input ? found_.inputs[*own->input] == item
                        : own->held.defined() && is_captured(*own, *item);
    }
    const auto [entry, is_new] = ways_.try_emplace({own, item}, Way::differ);
    if (is_new && item->source.term != nullptr && own->example && item->example &&
        have_same_type(own->example->spec, item->example->spec)) {
      entry->second = way_of(*own, *item);
    }
    return entry->second != Way::differ;
  }

  Way way_of(const Item& own, const Item& item) {
    const Term& a = *own.source.term;
    const Term& b = *item.source.term;
    if (are_one_operator(a.op, b.op) && own.source.index == item.source.index) {
      if (same_operands(a, b, 0)) {
        return Way::in_order;
      }
      if (b.commutes() && same_operands(a, b, 1)) {
        return Way::swapped;
      }
    }
    return are_one_view(own, item) && same(a.passed_on(), b.passed_on()) ? Way::first_only
                                                                         : Way::differ;
  }

  bool same_operands(const Term& a, const Term& b, size_t swap) {
    for (size_t i = 0; i < a.operands.size(); ++i) {
      const TermOperand& own = a.operands[i];
      const TermOperand& other = b.operands[i < 2 ? i ^ swap : i];
      if (own.literal.has_value() != other.literal.has_value() ||
          (own.literal && !are_equal(*own.literal, *other.literal, wrapping_rank(a, i)) &&
           !is_default_spelled_out(a, i, *own.literal, *other.literal)) ||
          !std::ranges::equal(own.items, other.items,
                              [&](const Item* x, const Item* y) { return same(x, y); })) {
        return false;
      }
    }
    return true;
  }

  /// A file names the layout and the device that a call would have chosen anyway.
  static bool is_default_spelled_out(const Term& term, size_t index, const Value& a,
                                     const Value& b) {
    const Value& given = a.is_none() ? b : a;
    if (!a.is_none() && !b.is_none()) {
      return false;
    }
    if (given.kind() == Value::Kind::device) {
      return given.as<Device>().is_cpu() && term.results[0]->example.value().device.is_cpu();
    }
    return given.kind() == Value::Kind::layout ||
           (term.op.schema().arguments[index].name == "pin_memory" && !given.as<bool>());
  }

  void collect(const Item* own, const Item* item) {
    if (own == nullptr || own->input) {
      return;
    }
    if (own->source.term == nullptr) {
      found_.captured.push_back(item);
      return;
    }
    twins_.emplace(own, item);
    const Term& a = *own->source.term;
    const Term& b = *item->source.term;
    if (!pairs_.emplace(&a, &b).second) {
      return;
    }
    const Way way = ways_.at({own, item});
    for (size_t i = 0; i < (way == Way::first_only ? 1 : a.operands.size()); ++i) {
      const TermOperand& other = b.operands[i < 2 && way == Way::swapped ? 1 - i : i];
      for (size_t k = 0; k < other.items.size(); ++k) {
        collect(a.operands[i].items[k], other.items[k]);
      }
    }
  }

  bool agree_on_grad_mode() {
    found_.without_grad = std::ranges::any_of(pairs_, [](const auto& pair) {
      return pair.second->without_grad && !pair.first->without_grad;
    });
    return std::ranges::all_of(pairs_, [&](const auto& pair) {
      return pair.second->without_grad == (pair.first->without_grad || found_.without_grad);
    });
  }

  /// That of a composite which all of the calls are parts of, and which the pattern does not call.
  [[nodiscard]] detail::PrecisionNote note_of_whole() const {
    using enum detail::PrecisionNote;
    const auto part = std::ranges::find_if(pairs_, [](const auto& pair) {
      return detail::is_part_of_composite(pair.second->note) && pair.first->note == none;
    });
    const detail::PrecisionNote note = part != pairs_.end() ? part->second->note : none;
    const auto is_cast_alike = [&](const Term* term) {
      return term->note == note || term->passed_on() != nullptr ||
             term->op.has_tag(note == part_of_narrow ? Tag::autocast_narrow : Tag::autocast_wide);
    };
    return std::ranges::all_of(found_.terms, is_cast_alike) ? note : none;
  }

  /// Two draws are two tensors however alike their calls, so they must pair off, in order.
  [[nodiscard]] bool agree_on_order() const {
    std::vector<size_t> serials;
    for (const Step& step : pattern_.terms.steps()) {
      for (const Term* const own : step.terms) {
        const auto is_own = [&](const auto& pair) { return pair.first == own; };
        if (!own->is_ordered) {
          continue;
        }
        if (std::ranges::count_if(pairs_, is_own) != 1) {
          return false;
        }
        serials.push_back(std::ranges::find_if(pairs_, is_own)->second->serial);
      }
    }
    return std::ranges::adjacent_find(serials, std::greater_equal()) == serials.end();
  }

  const Outline& pattern_;
  std::span<const Item* const> roots_;
  Occurrence found_;
  std::map<std::pair<const Item*, const Item*>, Way> ways_;
  std::unordered_map<const Item*, const Item*> twins_;
  std::set<std::pair<const Term*, const Term*>> pairs_;
};

}  // namespace

std::optional<Occurrence> compare(const Outline& pattern, const Proposal& proposal) {
  return Comparison(pattern, proposal).run();
}

}  // namespace strata::rewriting

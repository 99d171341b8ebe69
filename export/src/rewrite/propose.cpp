#include <algorithm>
#include <map>
#include <tuple>

#include "rewrite/sketch.h"

// Lays a sketch over a graph. It goes by the names of operators, and is blind to literals, to
// specs, and to the views and casts among a composite's parts.
namespace strata::rewriting {
namespace {

using Proposals = std::vector<Proposal>;

// These bound the work for one anchor, so that the whole search stays linear.
constexpr size_t most_proposals = 256;
constexpr size_t most_skipped = 6;
constexpr size_t most_neighbours = 256;
constexpr ptrdiff_t most_users_each_way = 16;

bool are_identical(const std::optional<Scalar>& a, const std::optional<Scalar>& b) {
  return a.has_value() == b.has_value() &&
         (!a || (a->word() == b->word() && a->kind() == b->kind()));
}

void add_once(Proposals& all, Proposal more) {
  if (all.size() < most_proposals && std::ranges::find(all, more) == all.end()) {
    all.push_back(std::move(more));
  }
}

void add_all(Proposals& all, const Proposals& more) {
  for (const Proposal& each : more) {
    add_once(all, each);
  }
}

std::optional<Proposal> merged(Proposal a, const Proposal& b) {
  for (size_t i = 0; i < a.items.size(); ++i) {
    if (a.items[i] != nullptr && b.items[i] != nullptr && a.items[i] != b.items[i]) {
      return std::nullopt;
    }
    a.items[i] = a.items[i] != nullptr ? a.items[i] : b.items[i];
  }
  for (size_t i = 0; i < a.numbers.size(); ++i) {
    if (a.numbers[i] && b.numbers[i] && !are_identical(a.numbers[i], b.numbers[i])) {
      return std::nullopt;
    }
    a.numbers[i] = a.numbers[i] ? a.numbers[i] : b.numbers[i];
  }
  return a;
}

Proposals both(const Proposals& first, const Proposals& second) {
  Proposals all;
  for (const Proposal& a : first) {
    for (const Proposal& b : second) {
      if (std::optional<Proposal> joint = merged(a, b)) {
        add_once(all, std::move(*joint));
      }
    }
  }
  return all;
}

const Item* behind(const Item& item) {
  return item.source.term != nullptr ? item.source.term->passed_on() : nullptr;
}

class Proposer {
 public:
  Proposer(const Sketches& sketches, const Sketch& sketch)
      : markers_(sketches.markers()),
        sketch_(sketch),
        inputs_(sketch.calls->graph.inputs().size()),
        open_{std::vector<const Item*>(inputs_ + sketch.calls->results.size()),
              std::vector<std::optional<Scalar>>(markers_.size())} {}

  Proposals run(const Item& anchor) && {
    Proposals all = at_root(sketch_.roots.back(), anchor);
    // A root may share inputs only with one that is yet to be found, so each round takes any.
    for (size_t round = 1; round < sketch_.roots.size(); ++round) {
      Proposals longer;
      for (const Proposal& known : all) {
        add_all(longer, with_another_root(known, anchor));
      }
      all = std::move(longer);
    }
    std::erase_if(all, [&](const Proposal& each) {
      return std::ranges::count(std::span(each.items).first(inputs_), nullptr) > 0 ||
             !std::ranges::equal(each.numbers, markers_, [](const auto& a, const auto& b) {
               return a.has_value() == b.has_value();
             });
    });
    return all;
  }

 private:
  Proposals at_root(size_t root, const Item& item) {
    Proposals all = fit(nullptr, sketch_.calls->results[root], &item);
    for (Proposal& each : all) {
      each.items[inputs_ + root] = &item;
    }
    return all;
  }

  Proposals with_another_root(const Proposal& known, const Item& anchor) {
    const std::vector<const Item*> near = computed_from(known, anchor.source.term->position);
    Proposals all;
    for (const size_t root : sketch_.roots) {
      if (known.items[inputs_ + root] != nullptr || !all.empty()) {
        continue;
      }
      for (const Item* const item : near) {
        if (std::ranges::count(std::span(known.items).subspan(inputs_), item) == 0) {
          add_all(all, both({known}, at_root(root, *item)));
        }
      }
    }
    return all;
  }

  /// What is computed from the inputs that are `known`, breadth first and near `position`.
  [[nodiscard]] std::vector<const Item*> computed_from(const Proposal& known,
                                                       size_t position) const {
    std::vector<const Item*> found;
    std::ranges::remove_copy(std::span(known.items).first(inputs_), std::back_inserter(found),
                             nullptr);
    std::unordered_set<const Term*> seen;
    for (size_t next = 0; next < found.size() && found.size() < most_neighbours; ++next) {
      const std::vector<const Term*>& users = found[next]->users;
      const auto middle = std::ranges::lower_bound(users, position, {}, &Term::position);
      const auto last = middle + std::min(most_users_each_way, users.end() - middle);
      for (auto user = middle - std::min(most_users_each_way, middle - users.begin()); user != last;
           ++user) {
        if (seen.insert(*user).second) {
          std::ranges::copy((*user)->results, std::back_inserter(found));
        }
      }
    }
    return found;
  }

  /// `own` is an item of the sketch, or with a `call` one of a variant of that call.
  const Proposals& fit(const Term* call, const Item* own, const Item* item) {
    const auto [entry, is_new] = fits_.try_emplace({call, own, item});
    if (is_new && (own == nullptr || item == nullptr)) {
      entry->second = own == item ? Proposals{open_} : Proposals();
    } else if (is_new) {
      entry->second = call != nullptr ? fit_part(*call, own, item) : fit_call(*own, *item);
    }
    return entry->second;
  }

  Proposals fit_call(const Item& own, const Item& item) {
    if (own.source.term == nullptr) {
      Proposal proposal = open_;
      if (own.input) {
        proposal.items[*own.input] = &item;
      }
      return {proposal};
    }
    const Term& call = *own.source.term;
    Proposals all = fit_source(nullptr, own.source, item.source);
    for (const Source& whole : item.wholes) {
      add_all(all, fit_source(nullptr, own.source, whole));
    }
    if (const auto variants = sketch_.variants.find(&call); variants != sketch_.variants.end()) {
      for (const std::unique_ptr<Outline>& variant : *variants->second) {
        if (own.source.index < variant->results.size()) {
          add_all(all, fit(&call, variant->results[own.source.index], &item));
        }
      }
      // No guess may have suited a view whose sizes are written out.
      if (call.op.schema().returns_views() && !call.operands[0].items.empty()) {
        add_all(all, skipping(&item, [&](const Item& each) {
                  return fit(nullptr, call.operands[0].items[0], &each);
                }));
      }
    }
    return all;
  }

  template <class Fit>
  static Proposals skipping(const Item* item, const Fit& fit_one) {
    Proposals all;
    for (size_t step = 0; item != nullptr && step <= most_skipped; ++step, item = behind(*item)) {
      add_all(all, fit_one(*item));
    }
    return all;
  }

  Proposals fit_part(const Term& call, const Item* own, const Item* item) {
    while (behind(*own) != nullptr) {
      own = behind(*own);
    }
    if (own->source.term != nullptr) {
      return skipping(
          item, [&](const Item& each) { return fit_source(&call, own->source, each.source); });
    }
    std::vector<const Item*> given;
    detail::for_each_port(call.node->operands(), [&](const Port& port) {
      given.push_back(sketch_.calls->terms.item_of(port));
    });
    if (!own->input) {
      return {open_};
    }
    return skipping(item,
                    [&](const Item& each) { return fit(nullptr, given[*own->input], &each); });
  }

  Proposals fit_source(const Term* call, const Source& own, const Source& other) {
    if (other.term == nullptr) {
      return {};
    }
    const Term& a = *own.term;
    const Term& b = *other.term;
    if (a.op.name() != b.op.name() || own.index != other.index ||
        a.operands.size() != b.operands.size()) {
      const bool are_views = a.op.has_tag(Tag::view) && b.op.has_tag(Tag::view);
      return are_views ? fit_operand(call, a.operands[0], b.operands[0]) : Proposals();
    }
    Proposals all;
    for (size_t swap = 0; swap < (b.commutes() ? 2U : 1U); ++swap) {
      Proposals joint{open_};
      for (size_t i = 0; i < a.operands.size() && !joint.empty(); ++i) {
        joint = both(joint, fit_operand(call, a.operands[i], b.operands[i < 2 ? i ^ swap : i]));
      }
      add_all(all, joint);
    }
    return all;
  }

  Proposals fit_operand(const Term* call, const TermOperand& own, const TermOperand& other) {
    if (own.literal.has_value() != other.literal.has_value() ||
        own.items.size() != other.items.size()) {
      return {};
    }
    Proposals joint{open_};
    for (size_t i = 0; i < own.items.size() && !joint.empty(); ++i) {
      joint = both(joint, fit(call, own.items[i], other.items[i]));
    }
    if (!own.literal) {
      return joint;
    }
    const std::vector<Scalar> written = detail::numbers_in(*own.literal);
    const std::vector<Scalar> found = detail::numbers_in(*other.literal);
    for (size_t i = 0; i < std::min(written.size(), found.size()); ++i) {
      for (size_t parameter = 0; parameter < markers_.size(); ++parameter) {
        if (are_identical(markers_[parameter], written[i])) {
          Proposal bound = open_;
          bound.numbers[parameter] = found[i];
          joint = both(joint, {bound, open_});  // The pattern may hold that number by itself.
        }
      }
    }
    return joint;
  }

  const std::vector<std::optional<Scalar>>& markers_;
  const Sketch& sketch_;
  size_t inputs_;
  /// It says nothing yet.
  Proposal open_;
  std::map<std::tuple<const Term*, const Item*, const Item*>, Proposals> fits_;
};

}  // namespace

bool operator==(const Proposal& a, const Proposal& b) {
  return a.items == b.items && std::ranges::equal(a.numbers, b.numbers, are_identical);
}

std::vector<Proposal> propose(const Sketches& sketches, const Sketch& sketch, const Item& anchor) {
  return Proposer(sketches, sketch).run(anchor);
}

}  // namespace strata::rewriting

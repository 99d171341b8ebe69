#include "rewrite/site.h"

#include <strata/graph/detail/precision_note.h>

#include <algorithm>
#include <numeric>
#include <set>

namespace strata::rewriting {
namespace {

bool is_view_of_others(const Occurrence& found, size_t result) {
  const auto shares = [&](const Item* other) {
    return other->memory == found.results[result]->memory;
  };
  return std::ranges::any_of(found.inputs, shares) || std::ranges::any_of(found.captured, shares) ||
         std::ranges::any_of(std::span(found.results).first(result), shares);
}

}  // namespace

/// The checks of one occurrence. Each fills in its part of the edit.
class Sites::Site {
 public:
  Site(const Sites& sites, const Occurrence& found)
      : sites_(sites), terms_(sites.terms_), found_(found), edit_{Fragment{Graph(sites.env_)}} {
    edit_.without_grad = found.without_grad;
    edit_.note = found.note;
  }

  std::optional<Edit> run(bool must_be_last) && {
    if (cover() && find_inputs() && reads_the_same_throughout() && keeps_order() &&
        find_modules() && find_note() && find_position(must_be_last)) {
      return std::move(edit_);
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] const Step& step_at(size_t position) const { return terms_.steps()[position]; }
  [[nodiscard]] bool covers(const Node& node) const {
    return covered_.contains(terms_.position_of(node));
  }
  [[nodiscard]] size_t first() const { return *covered_.begin(); }
  [[nodiscard]] size_t last() const { return *covered_.rbegin(); }

  [[nodiscard]] std::optional<size_t> result_at(const Port& port) const {
    const auto found = std::ranges::find(found_.results, terms_.item_of(port));
    return found != found_.results.end() ? std::optional<size_t>(found - found_.results.begin())
                                         : std::nullopt;
  }

  static bool reads_only(const Node& user, const Node& source,
                         const std::function<bool(const Port&)>& test) {
    bool passes = true;
    detail::for_each_port(user.operands(), [&](const Port& port) {
      passes = passes && (port.node != &source || test(port));
    });
    return passes;
  }

  /// The nodes of the terms, and the idle casts and checks among them. Only results may leave.
  bool cover() {
    for (const Term* const term : found_.terms) {
      covered_.insert(term->position);
    }
    const size_t end = last();
    const auto is_result = [&](const Port& port) { return result_at(port).has_value(); };
    for (const size_t position : covered_) {  // It grows, but only ahead of this.
      Node& node = *step_at(position).node;
      if (sites_.is_taken_[position] || !step_at(position).is_pure) {
        return false;
      }
      for (const Node* const user : node.users()) {
        const size_t there = terms_.position_of(*user);
        const bool is_idle = step_at(there).is_pure && step_at(there).terms.empty();
        const bool may_leave = reads_only(*user, node, is_result);
        if (is_idle && (!may_leave || (there < end && !sites_.is_taken_[there]))) {
          covered_.insert(there);
        } else if (!may_leave && !covered_.contains(there)) {
          return false;
        }
      }
      for (const Port& port : result_ports(node)) {
        if (const std::optional<size_t> result = result_at(port)) {
          edit_.results.emplace_back(port, *result);
        } else if (sites_.preserved_.ports.contains(port)) {
          return false;
        }
      }
      edit_.erased.push_back(&node);
    }
    return true;
  }

  /// What the calls read from outside must be the pattern's inputs, and none of their own making.
  bool find_inputs() {
    edit_.inputs.resize(found_.inputs.size());
    for (const Node* const node : edit_.erased) {
      for (const Reading& reading : readings_of(*node)) {
        const Port port = reading.port();
        if (covers(*port.node)) {
          continue;
        }
        const Item* const item = terms_.item_of(port);
        bool is_known = std::ranges::count(found_.captured, item) > 0 ||
                        port.node->kind() == Node::Kind::constant;
        for (size_t i = 0; i < found_.inputs.size(); ++i) {
          if (found_.inputs[i] == item) {
            is_known = true;
            edit_.inputs[i] = edit_.inputs[i].node != nullptr ? edit_.inputs[i] : reading;
          }
        }
        if (!is_known) {
          return false;
        }
      }
    }
    return std::ranges::count(edit_.inputs, nullptr, &Reading::node) == 0;
  }

  [[nodiscard]] bool is_steady(const Node& node) const {
    return std::ranges::none_of(readings_of(node), [&](const Reading& reading) {
      return terms_.is_written(*terms_.item_of(reading.port())->memory, first(), last());
    });
  }

  [[nodiscard]] bool reads_the_same_throughout() const {
    return std::ranges::all_of(edit_.erased, [&](const Node* node) { return is_steady(*node); }) &&
           std::ranges::none_of(found_.results, [&](const Item* result) {
             return terms_.is_written(*result->memory, first(), last());
           });
  }

  /// No draw may be dropped, or pass another.
  [[nodiscard]] bool keeps_order() const {
    size_t ordered = 0;
    for (const size_t position : covered_) {
      ordered += terms_.is_ordered(position) ? 1 : 0;
      if (std::ranges::any_of(step_at(position).terms, [&](const Term* term) {
            return term->is_ordered && std::ranges::count(found_.terms, term) == 0;
          })) {
        return false;
      }
    }
    return ordered == 0 || ordered == terms_.ordered_between(first(), last());
  }

  /// A preserved call must go on doing all of its work, and no other.
  [[nodiscard]] bool leaves_preserved_call(const Node& node) const {
    return std::ranges::any_of(
        std::span(node.modules).subspan(edit_.modules.size()),
        [&](const ModuleFrame& call) { return sites_.preserved_.has(call); });
  }

  bool find_modules() {
    edit_.modules = edit_.erased[0]->modules;
    for (const Node* const node : edit_.erased) {
      edit_.modules.erase(std::ranges::mismatch(edit_.modules, node->modules).in1,
                          edit_.modules.end());
    }
    return std::ranges::none_of(edit_.erased,
                                [&](const Node* node) { return leaves_preserved_call(*node); });
  }

  /// The calls that an `Autocast` would cast must agree on whether it may.
  bool find_note() {
    using enum detail::PrecisionNote;
    std::set<bool> exemptions;
    for (const size_t position : covered_) {
      const Node& node = *step_at(position).node;
      const detail::PrecisionNote note = detail::precision_note(node);
      const bool is_exempt = note == no_autocast || note == autocast_cast || note == part_of_write;
      const bool is_cast = node.op()->has_tag(Tag::autocast_narrow) ||
                           node.op()->has_tag(Tag::autocast_wide) ||
                           (node.op()->is_composite() && !node.op()->schema().returns_views() &&
                            !step_at(position).terms.empty());
      if (is_exempt) {
        edit_.note = note == part_of_write ? note : no_autocast;
      }
      if (is_exempt || is_cast) {
        exemptions.insert(is_exempt);
      }
    }
    return exemptions.size() < 2;
  }

  [[nodiscard]] size_t place_of(const Node& node) const {
    return sites_.places_[terms_.position_of(node)];
  }

  /// After the inputs are made, and before any result is read.
  bool find_position(bool must_be_last) {
    std::set<size_t> early;
    size_t first_read = SIZE_MAX;
    for (const Node* const node : edit_.erased) {
      for (const Node* const user : node->users()) {
        if (!covers(*user) && place_of(*user) <= last()) {
          early.insert(terms_.position_of(*user));
          first_read = std::min(first_read, place_of(*user));
        }
      }
    }
    const auto after = covered_.lower_bound(first_read);
    if (after != covered_.begin() && (early.empty() || !must_be_last)) {
      const size_t position = *std::prev(after);
      edit_.position = step_at(position).node;
      if (std::ranges::all_of(edit_.inputs, [&](const Reading& input) {
            return place_of(*input.port().node) < position;
          })) {
        return true;
      }
    }
    edit_.position = edit_.erased.back();
    return !early.empty() && move_behind(early);
  }

  /// Has the `early` readers, and theirs, follow the fragment. One that the calls read is a cycle.
  bool move_behind(std::set<size_t>& early) {
    for (const size_t position : early) {  // It grows, but only ahead of this.
      Node& node = *step_at(position).node;
      const bool is_in_same_call =
          std::ranges::mismatch(edit_.modules, node.modules).in1 == edit_.modules.end();
      if (covered_.contains(position) || sites_.is_taken_[position] || !step_at(position).is_pure ||
          terms_.is_ordered(position) || !is_steady(node) || !is_in_same_call ||
          leaves_preserved_call(node) || early.size() > most_moved) {
        return false;
      }
      for (const Node* const user : node.users()) {
        if (place_of(*user) <= last()) {
          early.insert(terms_.position_of(*user));
        }
      }
      edit_.moved.push_back(&node);
    }
    return std::ranges::all_of(
        edit_.inputs, [&](const Reading& input) { return place_of(*input.port().node) < last(); });
  }

  /// It keeps the search linear.
  static constexpr size_t most_moved = 256;

  const Sites& sites_;
  const Terms& terms_;
  const Occurrence& found_;
  Edit edit_;
  std::set<size_t> covered_;
};

Sites::Sites(const Graph& graph, const Terms& terms)
    : env_(graph.shape_env()),
      terms_(terms),
      preserved_(graph),
      is_taken_(terms.steps().size()),
      places_(terms.steps().size()) {
  std::iota(places_.begin(), places_.end(), 0);
  for (const Port& port : preserved_.ports) {
    if (const Item* const item = terms.item_of(port)) {
      crossing_.insert(item->memory);
    }
  }
}

std::optional<Edit> Sites::edit_for(const Occurrence& found, bool must_be_last) const {
  return Site(*this, found).run(must_be_last);
}

bool Sites::shows_aliasing(const Item& item) const {
  return item.memory->is_exposed || item.memory->is_addressed || crossing_.contains(item.memory) ||
         terms_.is_written(*item.memory);
}

std::vector<Promise> Sites::promises_for(const Occurrence& found) const {
  // With grad mode off, an input that is passed on would still require grad.
  const bool is_cut_off = std::ranges::any_of(found.terms, &Term::without_grad);
  std::vector<Promise> promises;
  promises.reserve(found.results.size());
  for (const Item* const result : found.results) {
    const bool is_view = is_view_of_others(found, promises.size());
    const bool is_free = !shows_aliasing(*result) && !is_cut_off;
    Promise& promise = promises.emplace_back(Promise{result->example.value().spec});
    for (const Item* const input : found.inputs) {
      promise.may_share.push_back((input->memory == result->memory && !is_cut_off) ||
                                  (is_free && !terms_.is_written(*input->memory)));
    }
    promise.may_share_others = is_view;
  }
  return promises;
}

bool Sites::keeps_views(const Occurrence& found, const Fragment& fragment) const {
  for (size_t i = 0; i < found.results.size(); ++i) {
    const Item& result = *found.results[i];
    const TensorSpec& old = result.example.value().spec;
    const TensorSpec& now = *fragment.result(i).spec();
    // A later `reshape` might view what it used to copy.
    if (terms_.has_writes() && !have_same_strides(old, now)) {
      return false;
    }
    if (!shows_aliasing(result)) {
      continue;
    }
    const bool has_same_layout =
        have_same_strides(old, now) && are_same_steps(old.offset, now.offset);
    if (!is_view_of_others(found, i)) {
      // Raw offsets may reach the memory around a view.
      if (result.memory->is_addressed &&
          (!has_same_layout || result.source.term->op.schema().returns_views())) {
        return false;
      }
      continue;
    }
    const size_t source = fragment.sources[i].value_or(SIZE_MAX);
    const size_t inputs = found.inputs.size();
    if (source == SIZE_MAX || !has_same_layout ||
        (source < inputs ? found.inputs[source] : found.results[source - inputs])->memory !=
            result.memory) {
      return false;
    }
  }
  return true;
}

bool Sites::keeps_hooks(const Occurrence& found, const Fragment& fragment) {
  const auto is_matched = [&](const Term* user) {
    return std::ranges::count(found.terms, user) > 0;
  };
  for (size_t i = 0; i < found.results.size(); ++i) {
    if (!found.results[i]->is_hooked) {
      continue;
    }
    size_t reads = 0;
    for (const Node* const node : fragment.graph.nodes()) {
      detail::for_each_port(node->operands(),
                            [&](const Port& port) { reads += port == fragment.result(i) ? 1 : 0; });
    }
    if (reads > 1 || fragment.sources[i] || is_view_of_others(found, i) ||
        std::ranges::any_of(found.results[i]->users, is_matched)) {
      return false;
    }
  }
  return true;
}

void Sites::take(const Edit& edit) {
  for (const std::vector<Node*>* const nodes : {&edit.erased, &edit.moved}) {
    for (const Node* const node : *nodes) {
      is_taken_[terms_.position_of(*node)] = true;
      places_[terms_.position_of(*node)] = terms_.position_of(*edit.position);
    }
  }
}

}  // namespace strata::rewriting

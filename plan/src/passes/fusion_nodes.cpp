// What the steps of a group come to. Each value is rounded as its eager call would round it.
#include <algorithm>

#include "ir/geometry.h"
#include "passes/fusion_group.h"

namespace strata::planning {
namespace {

using NodeKind = detail::FusedNode::Kind;

detail::AxisSet axes_of(const TensorSpec& spec) {
  detail::AxisSet axes = 0;
  for (int64_t axis = 0; axis < spec.dim(); ++axis) {
    axes |= static_cast<detail::AxisSet>(spec.strides[axis].word() != 0) << axis;
  }
  return axes;
}

}  // namespace

void FusionGroup::add(const Step& step, const Mapping& mapping) {
  const View& result = step.writes[0];
  const int32_t value =
      step.is<Map>()    ? add_map(step, mapping)
      : step.is<Copy>() ? value_of(step.reads[0], mapping)
      : step.is<Fill>() ? add_number(step.as<Fill>()->value, result.spec.dtype, result.spec.dtype)
                        : add_reduction(step, mapping);
  const int32_t stored = converted(value, result.spec.dtype);
  access_to(result, mapping).stored = stored;
  append_name(name_, step.name);
  ++members_;

  const Uses::OfBuffer& uses = uses_[result.buffer];
  const auto* const next = std::ranges::upper_bound(
      uses.all, step.position, {}, [](const Uses::Use& use) { return use.step->position; });
  if (next != uses.all.end() && next->step->is_fusible()) {
    awaited_until_ = std::max(awaited_until_, next->step->position);
  }
}

int32_t FusionGroup::add_map(const Step& step, const Mapping& mapping) {
  const Map& map = *step.as<Map>();
  Node call{.kind = NodeKind::apply,
            .dtype = accumulation_dtype(map.working),
            .working = map.working,
            .op = map.op};
  for (size_t i = 0; i < map.args.size(); ++i) {
    if (const View* const view = step.tensor(i)) {
      const int32_t value = value_of(*view, mapping);
      call.inputs[i] = converted(
          view->spec.dtype == DType::boolean ? value : converted(value, map.via[i]), call.dtype);
      call.axes |= nodes_[call.inputs[i]].axes;
    } else if (step.literal(i).is_number()) {
      call.inputs[i] = add_number(step.literal(i).as<Scalar>(), map.via[i], map.working);
    } else if (!step.literal(i).is_none()) {
      call.option = step.literal(i).as<std::string>();
    }
  }
  const int32_t result = append(std::move(call));
  if (step.writes[0].spec.dtype != DType::boolean || map.working == DType::boolean) {
    return converted(result, map.working);
  }
  // A predicate gives 0 or 1, so a later call can take that as it is.
  const int32_t truth = converted(result, DType::boolean);
  conversions_[{truth, nodes_[result].dtype}] = result;
  return truth;
}

int32_t FusionGroup::add_reduction(const Step& step, const Mapping& mapping) {
  const Reduce& reduce = *step.as<Reduce>();
  const int32_t elements = converted(value_of(step.reads[0], mapping), reduce.element);
  // A comparison of floats has its 0s and 1s as such already.
  const bool is_logical = reduce.element == DType::boolean;
  Node node{.kind = NodeKind::reduce,
            .dtype = is_logical ? DType::float32 : accumulation_dtype(reduce.element),
            .combine = reduce.combine,
            .is_mean = reduce.is_mean};
  for (size_t d = 0; d < mapping.size(); ++d) {
    for (const int64_t axis : mapping[d]) {
      (step.writes[0].spec.shape[d].word() == 1 ? node.reduced : node.axes) |= detail::AxisSet{1}
                                                                               << axis;
    }
  }
  if (node.reduced == 0) {
    return elements;
  }
  node.inputs[0] = converted(elements, node.dtype);
  return converted(append(std::move(node)), reduce.element);
}

int32_t FusionGroup::add_number(const Scalar& number, DType via, DType dtype) {
  numbers_.push_back(number);
  return append({.kind = NodeKind::number,
                 .dtype = accumulation_dtype(dtype),
                 .index = numbers_.size() - 1,
                 .working = via});
}

int32_t FusionGroup::append(Node node) {
  reductions_.push_back(node.kind == NodeKind::convert ? reductions_[node.inputs[0]]
                                                       : node.reduced);
  nodes_.push_back(std::move(node));
  return static_cast<int32_t>(nodes_.size() - 1);
}

int32_t FusionGroup::converted(int32_t node, DType dtype) {
  if (nodes_[node].dtype == dtype) {
    return node;
  }
  const auto [known, is_new] = conversions_.try_emplace({node, dtype});
  if (is_new) {
    known->second = append({.kind = NodeKind::convert,
                            .dtype = dtype,
                            .axes = nodes_[node].axes,
                            .inputs = {node, Node::absent, Node::absent, Node::absent}});
  }
  return known->second;
}

FusionGroup::Access& FusionGroup::access_to(const View& view, const Mapping& mapping) {
  ++own_uses_[view.buffer];
  TensorSpec spec = along_axes(view.spec, mapping);
  for (const size_t index : accesses_in(view.buffer)) {
    if (accesses_[index].buffer == view.buffer && coincide(accesses_[index].spec, spec)) {
      return accesses_[index];
    }
  }
  by_root_[uses_.root(view.buffer)].push_back(accesses_.size());
  return accesses_.emplace_back(Access{view.buffer, std::move(spec)});
}

int32_t FusionGroup::value_of(const View& view, const Mapping& mapping) {
  Access& access = access_to(view, mapping);
  if (access.stored == Node::absent && access.load == Node::absent) {
    access.load =
        append({.kind = NodeKind::load, .dtype = view.spec.dtype, .axes = axes_of(access.spec)});
  }
  return access.stored != Node::absent ? access.stored : access.load;
}

bool FusionGroup::writes_shared_buffer() const {
  return std::ranges::any_of(accesses_, [&](const Access& access) {
    return access.stored != Node::absent && program_.buffers[uses_.root(access.buffer)].is_shared();
  });
}

bool FusionGroup::is_needed_outside(const Access& access) const {
  // In a loop, the next iteration is outside too.
  const auto is_loaded = [&](size_t index) { return accesses_[index].load != Node::absent; };
  return !program_.buffers[access.buffer].is_private() ||
         own_uses_.at(access.buffer) != uses_[access.buffer].all.size() ||
         std::ranges::any_of(accesses_in(access.buffer), is_loaded);
}

Step FusionGroup::finish() const {
  std::vector<const Access*> stores;
  std::vector<bool> is_used(nodes_.size());
  for (const Access& access : accesses_) {
    if (access.stored != Node::absent && access.stored != access.load &&
        is_needed_outside(access)) {
      stores.push_back(&access);
      is_used[access.stored] = true;
    }
  }
  for (size_t i = nodes_.size(); i-- > 0;) {
    for (const int32_t input : nodes_[i].inputs) {
      if (is_used[i] && input != Node::absent) {
        is_used[input] = true;
      }
    }
  }

  Step step{name_, Fused{{{}, whole_}, sizes_, numbers_}};
  std::vector<Node>& nodes = step.as<Fused>()->body.nodes;
  std::vector<int32_t> places(nodes_.size(), Node::absent);
  for (const Access& access : accesses_) {
    if (access.load != Node::absent && is_used[access.load]) {
      places[access.load] = static_cast<int32_t>(nodes.size());
      Node& load = nodes.emplace_back(nodes_[access.load]);
      load.index = step.reads.size();
      step.reads.push_back({access.buffer, access.spec});
    }
  }
  std::ranges::sort(stores, {},
                    [](const Access* access) { return std::pair(access->stored, access); });
  auto store = stores.begin();
  for (int32_t i = 0; i < std::ssize(nodes_); ++i) {
    if (is_used[i] && places[i] == Node::absent) {
      places[i] = static_cast<int32_t>(nodes.size());
      for (int32_t& input : nodes.emplace_back(nodes_[i]).inputs) {
        input = input != Node::absent ? places[input] : input;
      }
    }
    for (; store != stores.end() && (*store)->stored == i; ++store) {
      nodes.push_back({.kind = NodeKind::store,
                       .dtype = nodes_[i].dtype,
                       .axes = axes_of((*store)->spec),
                       .inputs = {places[i], Node::absent, Node::absent, Node::absent},
                       .index = step.reads.size() + step.writes.size()});
      if (const int32_t load = (*store)->load; load != Node::absent && is_used[load]) {
        nodes[places[load]].overwritten_by = nodes.back().index;
      }
      step.writes.push_back({(*store)->buffer, (*store)->spec});
    }
  }
  return step;
}

}  // namespace strata::planning

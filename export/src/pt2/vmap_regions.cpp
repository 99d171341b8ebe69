#include "vmap_regions.h"

#include <algorithm>

#include "graph_reader.h"
#include "value_table.h"

namespace strata::pt2 {
namespace {

/// A call of `vmap` that has not ended yet.
struct Region {
  JsonGraph body;
  Array rows;
  Array stacks;
  /// The nodes that bring batch dimensions to the front, and those that put them back.
  Array before;
  Array after;
};

/// `node` as a call of `movedim`.
Json as_move(Json node, const Json& tensor, int64_t from, int64_t to, const Json& result) {
  node.at("target") = target_for("aten::movedim.int");
  node.at("inputs") = Array{node_input("self", tensor), node_input("source", write_literal(from)),
                            node_input("destination", write_literal(to))};
  node.at("outputs") = Array(1, result);
  return node;
}

const Json& only_tensor(const Json& node) {
  const Array& outputs = node["outputs"].items();
  if (outputs.size() != 1 || outputs[0].find("as_tensor") == nullptr) {
    throw IoError("it must give one tensor");
  }
  return outputs[0];
}

class Folder {
 public:
  explicit Folder(const Json& graph) : graph_(graph), values_(graph) {}

  Json fold() && {
    regions_[0].body = {graph_["inputs"].items(), {}, graph_["outputs"].items()};
    for (const Json& node : graph_["nodes"].items()) {
      concerning("a call of", operator_name(node["target"].string()), [&] { add(node); });
    }
    if (regions_.size() > 1) {
      throw IoError("a call of vmap does not end");
    }
    return values_.finish(std::move(regions_[0].body));
  }

 private:
  void add(const Json& node) {
    const std::string& target = node["target"].string();
    if (target == vmap_start) {
      open(node);
    } else if (target.ends_with(".predispatch._add_batch_dim")) {
      const int64_t dim = argument_at(node, 1)["as_int"].integer();
      const Json& rows = innermost().rows.emplace_back(batch_first(argument_at(node, 0), dim));
      innermost().before.push_back(as_move(node, argument_at(node, 0), dim, 0, rows));
      innermost().body.inputs.push_back(only_tensor(node));
    } else if (target.ends_with(".predispatch._remove_batch_dim")) {
      const int64_t dim = argument_at(node, 3)["as_int"].integer();
      const Json& stack = innermost().stacks.emplace_back(batch_first(only_tensor(node), dim));
      innermost().after.push_back(as_move(node, stack, 0, dim, only_tensor(node)));
      innermost().body.outputs.push_back(argument_at(node, 0));
    } else if (target.ends_with(".predispatch._vmap_decrement_nesting")) {
      close(node);
    } else if (!target.ends_with(".predispatch.lazy_load_decompositions")) {
      regions_.back().body.nodes.push_back(with_subgraphs_folded(node));
    }
  }

  static Json with_subgraphs_folded(Json node) {
    Array inputs = node["inputs"].items();
    for (Json& input : inputs) {
      if (input["arg"].find("as_graph") != nullptr) {
        Json& subgraph = input.at("arg").at("as_graph").at("graph");
        subgraph = fold_vmap_regions(subgraph);
      }
    }
    node.at("inputs") = std::move(inputs);
    return node;
  }

  Region& innermost() {
    if (regions_.size() == 1) {
      throw IoError("it stands outside any call of vmap");
    }
    return regions_.back();
  }

  void open(const Json& node) {
    if (argument_at(node, 1)["as_string"].string() == "same") {
      throw IoError("its randomness is 'same'; call run_decompositions() before saving");
    }
    if (regions_.size() > limits::subgraph_nesting) {
      throw IoError("it is nested more than {} deep, which is the limit", limits::subgraph_nesting);
    }
    regions_.emplace_back();
  }

  void close(Json node) {
    Region region = std::move(innermost());
    regions_.pop_back();
    const Array shared = values_.close({&region.body});
    const Json body = values_.subgraph("vmap", values_.finish(std::move(region.body)));
    node.at("target") = target_for("higher_order::map_impl");
    node.at("inputs") = Array{node_input("", body), node_input("", list_of(region.rows)),
                              node_input("", list_of(shared))};
    node.at("outputs") = std::move(region.stacks);
    node.at("metadata").at("strata_batch_size") = std::to_string(INT32_MAX);

    Array& nodes = regions_.back().body.nodes;
    std::ranges::move(region.before, std::back_inserter(nodes));
    nodes.push_back(std::move(node));
    std::ranges::move(region.after, std::back_inserter(nodes));
  }

  /// A new value, which is like `tensor` with `dim` moved to the front.
  Json batch_first(const Json& tensor, int64_t dim) {
    Json meta = values_.meta_of(tensor["as_tensor"]["name"].string());
    for (const char* const key : {"sizes", "strides"}) {
      Array numbers = meta[key].items();
      const int64_t rank = std::ssize(numbers);
      if (dim < -rank || dim >= rank) {
        throw IoError("a tensor of rank {} has no dim {}", rank, dim);
      }
      const auto moved = numbers.begin() + wrap_dim(dim, rank);
      std::rotate(numbers.begin(), moved, moved + 1);
      meta.at(key) = std::move(numbers);
    }
    return values_.add("strata_rows", "as_tensor", std::move(meta));
  }

  const Json& graph_;
  ValueTable values_;
  /// The first stands for the graph itself.
  std::vector<Region> regions_ = std::vector<Region>(1);
};

}  // namespace

Json fold_vmap_regions(const Json& graph) { return Folder(graph).fold(); }

}  // namespace strata::pt2

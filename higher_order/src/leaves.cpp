#include "leaves.h"

#include <algorithm>

namespace strata::detail {
namespace {

using Kind = TreeStructure::Kind;

TreeStructure relabelled(TreeStructure tree, Kind for_tensors, Kind for_constants) {
  if (tree.kind == Kind::tensor || tree.kind == Kind::constant) {
    tree.kind = tree.kind == Kind::tensor ? for_tensors : for_constants;
  }
  for (TreeStructure& child : tree.children) {
    child = relabelled(std::move(child), for_tensors, for_constants);
  }
  return tree;
}

std::string describe(const TensorSpec& spec, Device device) {
  return fmt::format("{}{}{}", spec.dtype, spec.shape,
                     device == Device() ? "" : fmt::format(" on {}", device));
}

/// The path of the first place where two structures differ.
std::string first_difference(const TreeStructure& a, const TreeStructure& b) {
  if (a.kind != b.kind || a.keys != b.keys || a.children.size() != b.children.size()) {
    return {};
  }
  const auto [child, other] = std::ranges::mismatch(a.children, b.children);
  TreeStructure marked = a;
  std::ranges::fill(marked.children, TreeStructure());
  marked.children.at(static_cast<size_t>(child - a.children.begin())).kind = Kind::tensor;
  return marked.paths()[0] + first_difference(*child, *other);
}

}  // namespace

OperandNames leaf_names(std::string_view root, TreeStructure tree) {
  return [root, tree = std::move(tree)](size_t leaf) {
    return fmt::format("{}{}", root, tree.paths().at(leaf));
  };
}

OperandNames argument_names(std::initializer_list<std::string_view> roots,
                            TreeStructure arguments) {
  return [roots = std::vector(roots), arguments = std::move(arguments)](size_t leaf) {
    size_t argument = 0;
    for (; leaf >= arguments.children.at(argument).leaf_count(); ++argument) {
      leaf -= arguments.children[argument].leaf_count();
    }
    const std::string path = arguments.children[argument].paths()[leaf];
    return argument < roots.size() ? fmt::format("{}{}", roots[argument], path)
                                   : fmt::format("args[{}]{}", argument - roots.size(), path);
  };
}

TreeStructure with_all_leaves(TreeStructure tree) {
  return relabelled(std::move(tree), Kind::tensor, Kind::tensor);
}

std::vector<std::string> paths_of_constants(TreeStructure tree) {
  return relabelled(std::move(tree), Kind::none, Kind::tensor).paths();
}

void require_tensors(std::string_view root, const TreeStructure& tree) {
  const std::vector<std::string> others = paths_of_constants(tree);
  if (!others.empty()) {
    throw TypeError("{}{} is not a tensor; make it one with tensor(), or keep it outside", root,
                    others[0]);
  }
}

SymInt common_length(std::span<const Tensor> xs, int64_t dim, const OperandNames& names) {
  if (xs.empty()) {
    throw ValueError("xs holds no tensor, so there is nothing to loop over");
  }
  const auto name_of = [&](size_t i) { return names ? names(i) : fmt::format("xs[{}]", i); };
  for (size_t i = 0; i < xs.size(); ++i) {
    if (dim < 0 || dim >= xs[i].dim()) {
      throw ShapeError("{} has shape {}, so it has no dim {} to loop over", name_of(i),
                       xs[i].sym_sizes(), dim);
    }
    if (!expect(xs[i].sym_size(dim) == xs[0].sym_size(dim))) {
      throw ShapeError("{} has shape {}, but {} has shape {}; they must be equally long at dim {}",
                       name_of(i), xs[i].sym_sizes(), name_of(0), xs[0].sym_sizes(), dim);
    }
  }
  return xs[0].sym_size(dim);
}

void check_carry(std::span<const Tensor> carry, std::span<const Tensor> next,
                 const OperandNames& names) {
  for (size_t i = 0; i < carry.size(); ++i) {
    if (next[i].dtype() != carry[i].dtype() || next[i].device() != carry[i].device() ||
        !expect_equal(next[i].sym_sizes(), carry[i].sym_sizes())) {
      throw BodyError("{} is {}, but the function returns {} in its place; a carry cannot change",
                      names(i), describe(carry[i].spec(), carry[i].device()),
                      describe(next[i].spec(), next[i].device()));
    }
  }
}

void check_carry(std::string_view root, const TreeStructure& carry, const TreeStructure& next) {
  if (next != carry) {
    throw BodyError("{} is {}, but the function returns {} in its place; they differ at {}{}", root,
                    carry, next, root, first_difference(carry, next));
  }
}

TensorFunction ResultCheck::around(const TreeFunction& f) {
  return [this, &f](std::span<const Tensor> operands) {
    Tensors results = f.run(operands);
    check(f.result(), results);
    return results;
  };
}

void ResultCheck::check(const TreeStructure& structure, std::span<const Tensor> results) {
  if (!structure_) {
    if (between_ != Between::branches) {  // Those may return numbers too.
      require_tensors("result", structure);
    }
    structure_ = structure;
    for (const Tensor& result : results) {
      // The symbols of a capture mean nothing to the plain calls that may follow it.
      leaves_.push_back({result.dtype(), result.device(), result.dim(),
                         std::ranges::any_of(result.sym_sizes(), &SymInt::is_symbolic)
                             ? std::nullopt
                             : std::optional(result.sym_sizes()),
                         describe(result.spec(), result.device())});
    }
    return;
  }
  const bool sizes_may_differ = between_ == Between::branches;
  const std::string_view one = sizes_may_differ ? "branch" : "iteration";
  if (structure != *structure_) {
    throw BodyError("one {} returns {}, but another returns {}; they differ at result{}", one,
                    *structure_, structure, first_difference(*structure_, structure));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& [dtype, device, rank, shape, text] = leaves_[i];
    const Tensor& result = results[i];
    if (result.dtype() != dtype || result.device() != device || result.dim() != rank ||
        (!sizes_may_differ && shape && !expect_equal(result.sym_sizes(), *shape))) {
      throw BodyError("result{} is {} in one {}, but {} in another", structure.paths()[i], text,
                      one, describe(result.spec(), result.device()));
    }
  }
}

}  // namespace strata::detail

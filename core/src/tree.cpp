#include <strata/core/tree.h>

namespace strata {
namespace {

using Kind = TreeStructure::Kind;

void collect_paths(const TreeStructure& node, const std::string& path,
                   std::vector<std::string>& paths) {
  if (node.kind == Kind::tensor || node.kind == Kind::leaf) {
    paths.push_back(path);
  }
  for (size_t i = 0; i < node.children.size(); ++i) {
    std::string step = fmt::format("[{}]", i);
    if (node.kind == Kind::map) {
      step = fmt::format("['{}']", node.keys[i]);
    } else if (node.kind == Kind::record) {
      step = fmt::format(".{}", node.keys[i]);
    }
    collect_paths(node.children[i], path + step, paths);
  }
}

std::string children_text(const TreeStructure& node,
                          const std::function<std::string()>& next_leaf) {
  std::string text;
  for (size_t i = 0; i < node.children.size(); ++i) {
    text += i == 0 ? "" : ", ";
    if (node.kind == Kind::map) {
      text += fmt::format("'{}': ", node.keys[i]);
    } else if (node.kind == Kind::record) {
      text += fmt::format(".{} = ", node.keys[i]);
    }
    text += to_string(node.children[i], next_leaf);
  }
  return text;
}

}  // namespace

std::vector<std::string> TreeStructure::paths() const {
  std::vector<std::string> result;
  collect_paths(*this, "", result);
  return result;
}

size_t TreeStructure::leaf_count() const {
  size_t count = kind == Kind::tensor || kind == Kind::leaf ? 1 : 0;
  for (const TreeStructure& child : children) {
    count += child.leaf_count();
  }
  return count;
}

std::string to_string(const TreeStructure& structure) {
  return to_string(structure, [] { return std::string("*"); });
}

std::string to_string(const TreeStructure& structure,
                      const std::function<std::string()>& next_leaf) {
  switch (structure.kind) {
    case Kind::tensor: return "Tensor";
    case Kind::none: return "None";
    case Kind::constant: return "constant";
    case Kind::leaf: return next_leaf();
    case Kind::tuple: return fmt::format("({})", children_text(structure, next_leaf));
    case Kind::list: return fmt::format("[{}]", children_text(structure, next_leaf));
    case Kind::map:
    case Kind::record: break;
  }
  return fmt::format("{{{}}}", children_text(structure, next_leaf));
}

void detail::check_leaf_count(size_t given, size_t needed) {
  if (given != needed) {
    throw ValueError("tree_unflatten: {} leaves were given for a tree of {}", given, needed);
  }
}

void detail::check_same_structure(const TreeStructure& first, const TreeStructure& other) {
  if (first != other) {
    throw ValueError("the trees differ in structure: {} against {}", first, other);
  }
}

}  // namespace strata

#include <strata/kernels/copy.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/views.h>
#include <strata/modes/vmap.h>

#include "vmap/level.h"

namespace strata {
namespace {

using detail::Batched;

/// Wraps the dims of `inputs`, and gives the size that all of them have there.
SymInt batch_size_of(Batched& inputs, const TreeStructure& structure) {
  std::optional<size_t> first;
  const auto size_of = [&](size_t i) { return inputs.tensors[i].sym_size(*inputs.dims[i]); };
  for (size_t i = 0; i < inputs.tensors.size(); ++i) {
    BatchDim& dim = inputs.dims[i];
    if (!dim) {
      continue;
    }
    const Tensor& tensor = inputs.tensors[i];
    if (*dim < -tensor.dim() || *dim >= tensor.dim()) {
      throw ShapeError(
          "vmap: argument {} has shape {}, so it has no dim {} to map over; give it `none` in "
          ".in_dims to pass it whole",
          structure.paths()[i], tensor.sym_sizes(), *dim);
    }
    dim = wrap_dim(*dim, tensor.dim());
    first = first.value_or(i);
    if (!expect(size_of(i) == size_of(*first))) {
      throw ShapeError(
          "vmap: argument {} has {} examples at dim {}, but argument {} has {} at dim {}; make "
          "them equal, or give one `none` in .in_dims to pass it whole",
          structure.paths()[i], size_of(i), *dim, structure.paths()[*first], size_of(*first),
          *inputs.dims[*first]);
    }
  }
  if (!first) {
    throw ValueError(
        "vmap: no argument is mapped over; give at least one tensor a dim in .in_dims");
  }
  return size_of(*first);
}

/// Moves each result's examples to where `out_dims` wants them.
std::vector<Tensor> place(Batched outputs, const std::vector<BatchDim>& out_dims, SymInt batch_size,
                          const TreeStructure& structure) {
  for (size_t i = 0; i < out_dims.size(); ++i) {
    Tensor& tensor = outputs.tensors[i];
    const BatchDim dim = outputs.dims[i];
    if (!out_dims[i]) {
      if (dim) {
        throw ValueError(
            "vmap: result{} depends on the example, so it cannot have `none` in .out_dims",
            structure.paths()[i]);
      }
      continue;
    }
    const int64_t wanted = wrap_dim(*out_dims[i], tensor.dim() + (dim ? 0 : 1), "out_dims");
    if (!dim) {  // A copy, as stacking would give, so that it can be written to.
      Shape shape = tensor.sym_sizes();
      shape.insert(shape.begin() + wanted, batch_size);
      tensor = clone(expand(unsqueeze(tensor, wanted), shape), MemoryFormat::contiguous);
    } else if (*dim != wanted) {
      tensor = movedim(tensor, *dim, wanted);
    }
  }
  return std::move(outputs.tensors);
}

/// Turns the leaves that may hide tensors into `hidden`, and the tensors into `tensors`.
TreeStructure with_kinds(TreeStructure tree, TreeStructure::Kind hidden,
                         TreeStructure::Kind tensors) {
  if (tree.kind == TreeStructure::Kind::leaf) {
    tree.kind = hidden;
  } else if (tree.kind == TreeStructure::Kind::tensor) {
    tree.kind = tensors;
  }
  for (TreeStructure& child : tree.children) {
    child = with_kinds(std::move(child), hidden, tensors);
  }
  return tree;
}

/// `marked` with constants for the leaves that may hide tensors. Throws if one is to be mapped
/// over.
TreeStructure without_hidden(const TreeStructure& marked, const DimTree& in_dims) {
  using enum TreeStructure::Kind;
  const TreeStructure hidden = with_kinds(marked, tensor, constant);
  const std::vector<BatchDim> dims = in_dims.for_leaves(hidden, "in_dims");
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i]) {
      throw ValueError(
          "vmap: argument {} is of a class that is no tree, so its tensors cannot be mapped over; "
          "list its `tree_fields`, or give it `none` in .in_dims to pass it whole",
          hidden.paths()[i]);
    }
  }
  return with_kinds(marked, constant, tensor);
}

Batched chunk_of(Batched inputs, SymInt start, SymInt length) {
  for (size_t i = 0; i < inputs.tensors.size(); ++i) {
    if (const BatchDim dim = inputs.dims[i]) {
      inputs.tensors[i] = narrow(inputs.tensors[i], *dim, start, length);
    }
  }
  return inputs;
}

}  // namespace

std::vector<BatchDim> DimTree::for_leaves(const TreeStructure& tree,
                                          std::string_view option) const {
  std::vector<BatchDim> dims;
  if (children_ && children_->size() != tree.children.size()) {
    throw ValueError(
        "vmap: .{} has a list of {} where the tree is {}; give one entry for each child, or "
        "one dim for all",
        option, children_->size(), tree);
  }
  if (tree.kind == TreeStructure::Kind::tensor) {
    dims.push_back(dim_);
  }
  for (size_t i = 0; i < tree.children.size(); ++i) {
    std::ranges::copy((children_ ? (*children_)[i] : *this).for_leaves(tree.children[i], option),
                      std::back_inserter(dims));
  }
  return dims;
}

Batched detail::call_batched(const FlatFunction& f, const Batched& inputs, SymInt batch_size,
                             Randomness randomness) {
  return VmapLevel(batch_size, randomness).run(f, inputs);
}

std::vector<Tensor> detail::vmap_flat(const FlatFunction& f, std::vector<Tensor> leaves,
                                      const TreeStructure& inputs,
                                      const std::function<TreeStructure()>& outputs,
                                      const VmapOptions& options) {
  Batched all{std::move(leaves), options.in_dims.for_leaves(inputs, "in_dims")};
  const bool has_hidden = inputs.leaf_count() != all.tensors.size();
  const SymInt batch_size = has_hidden ? batch_size_of(all, without_hidden(inputs, options.in_dims))
                                       : batch_size_of(all, inputs);
  std::vector<BatchDim> out_dims;
  const auto run = [&](const Batched& some, SymInt count, SharedDraws* draws) {
    Batched results = VmapLevel(count, options.randomness, draws).run(f, some);
    const TreeStructure structure = outputs();
    out_dims = options.out_dims.for_leaves(structure, "out_dims");
    return place(std::move(results), out_dims, count, structure);
  };
  const int64_t chunk_size = options.chunk_size.value_or(1);
  if (chunk_size < 1) {
    throw ValueError("vmap: .chunk_size is {}, but must be at least 1", chunk_size);
  }
  if (!options.chunk_size || batch_size <= chunk_size) {
    return run(all, batch_size, nullptr);
  }

  SharedDraws draws;
  std::vector<std::vector<Tensor>> columns;
  for (int64_t start = 0; start < batch_size; start += chunk_size) {
    const SymInt count = sym_min(chunk_size, batch_size - start);
    draws.next = 0;
    const std::vector<Tensor> results = run(chunk_of(all, start, count), count, &draws);
    columns.resize(start == 0 ? results.size() : columns.size());
    check_leaf_count(results.size(), columns.size());
    for (size_t i = 0; i < results.size(); ++i) {
      columns[i].push_back(results[i]);
    }
  }
  std::vector<Tensor> joined;
  joined.reserve(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    joined.push_back(out_dims[i] ? cat(columns[i], *out_dims[i]) : columns[i][0]);
  }
  return joined;
}

}  // namespace strata

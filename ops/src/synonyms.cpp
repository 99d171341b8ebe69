// The other names that PyTorch has for its operators. Exported programs keep the one that their
// author wrote.
#include <initializer_list>

#include "builtin.h"
#include "families/derived.h"

namespace strata {
namespace {

struct Synonym {
  std::string_view name;
  std::string_view original;
};

/// Defines these overloads of each, and of its in-place form.
void define_with_in_place(Library& lib, std::initializer_list<std::string_view> overloads,
                          std::initializer_list<Synonym> synonyms) {
  for (const auto [name, original] : synonyms) {
    for (const std::string_view overload : overloads) {
      for (const std::string_view form : {"", "_"}) {
        define_synonym(lib, fmt::format("{}{}{}", name, form, overload),
                       fmt::format("{}{}{}", original, form, overload));
      }
    }
  }
}

void define_each(Library& lib, std::initializer_list<Synonym> synonyms) {
  for (const auto [name, original] : synonyms) {
    define_synonym(lib, name, original);
  }
}

void define_numpy_names(Library& lib) {
  define_with_in_place(lib, {""},
                       {{"absolute", "abs"},
                        {"arccos", "acos"},
                        {"arccosh", "acosh"},
                        {"arcsin", "asin"},
                        {"arcsinh", "asinh"},
                        {"arctan", "atan"},
                        {"arctan2", "atan2"},
                        {"arctanh", "atanh"},
                        {"fix", "trunc"},
                        {"negative", "neg"}});
  define_with_in_place(lib, {"", ".Tensor"}, {{"clip", "clamp"}});
  define_with_in_place(lib, {".Tensor", ".Scalar"},
                       {{"divide", "div"},
                        {"greater", "gt"},
                        {"greater_equal", "ge"},
                        {"less", "lt"},
                        {"less_equal", "le"},
                        {"multiply", "mul"},
                        {"not_equal", "ne"},
                        {"subtract", "sub"},
                        {"true_divide", "div"}});
  define_with_in_place(lib, {".Tensor_mode", ".Scalar_mode"}, {{"divide", "div"}});
  define_each(lib, {{"argwhere", "nonzero"},
                    {"concat", "cat"},
                    {"concatenate", "cat"},
                    {"ger", "outer"},
                    {"moveaxis.int", "movedim.int"},
                    {"moveaxis.intlist", "movedim.intlist"},
                    {"positive", "alias"},
                    {"row_stack", "vstack"},
                    {"swapdims", "transpose.int"},
                    {"swapdims_", "transpose_"}});
  define_forwarder(lib, "swapaxes(Tensor(a) self, int axis0, int axis1) -> Tensor(a)",
                   "transpose.int");
  define_forwarder(lib, "swapaxes_(Tensor(a!) self, int axis0, int axis1) -> Tensor(a!)",
                   "transpose_");
  define_forwarder(
      lib, "split.sizes(Tensor(a -> *) self, SymInt[] split_size, int dim=0) -> Tensor(a)[]",
      "split_with_sizes");
}

/// Those of `torch.special` and `torch.linalg`.
void define_module_names(Library& lib) {
  for (const std::string_view name : {"digamma", "erf", "erfc", "erfinv", "exp2", "expm1", "log1p",
                                      "logit", "logsumexp", "polygamma", "sinc"}) {
    define_synonym(lib, fmt::format("special_{}", name), name);
  }
  define_each(lib, {{"linalg_matmul", "matmul"},
                    {"special_expit", "sigmoid"},
                    {"special_gammaln", "lgamma"},
                    {"special_psi", "digamma"},
                    {"special_softmax", "softmax.int"},
                    {"special_xlogy", "xlogy.Tensor"},
                    {"special_xlogy.other_scalar", "xlogy.Scalar_Other"},
                    {"special_xlogy.self_scalar", "xlogy.Scalar_Self"}});
  define_forwarder(lib,
                   "special_log_softmax(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
                   "log_softmax.int");
  define_forwarder(
      lib, "linalg_diagonal(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor(a)",
      "diagonal");
}

/// Those that PyTorch's own code uses, and its decompositions leave behind.
void define_internal_names(Library& lib) {
  define_each(lib, {{"_embedding_bag_forward_only", "_embedding_bag"},
                    {"_logcumsumexp", "logcumsumexp"},
                    {"_unsafe_index.Tensor", "index.Tensor"},
                    {"_unsafe_index_put", "index_put"},
                    {"nll_loss2d", "nll_loss"},
                    {"nll_loss_nd", "nll_loss"}});
  define_forwarder(
      lib,
      "embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, "
      "int mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool "
      "include_last_offset=False) -> (Tensor, Tensor, Tensor, Tensor)",
      "_embedding_bag");
  define_forwarder(lib, "_unsafe_view(Tensor self, SymInt[] size) -> Tensor", "view");
  define_forwarder(lib, "unsafe_chunk(Tensor self, int chunks, int dim=0) -> Tensor[]", "chunk");
  define_forwarder(lib,
                   "unsafe_split.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]",
                   "split.Tensor");
  define_forwarder(
      lib, "unsafe_split_with_sizes(Tensor self, SymInt[] split_sizes, int dim=0) -> Tensor[]",
      "split_with_sizes");
}

}  // namespace

void define_synonym_ops(Builtins& libs) {
  define_numpy_names(libs.aten);
  define_module_names(libs.aten);
  define_internal_names(libs.aten);
}

}  // namespace strata

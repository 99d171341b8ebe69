// The `out` forms of the scans, and of every operator that is tagged as a reduction.
#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "builtin.h"
#include "families/derived.h"

namespace strata {
namespace {

struct OutNames {
  std::string_view functional;
  std::string_view overload;
  /// Empty unless they differ from the names of the results.
  std::array<std::string_view, 2> outputs{};
};

/// Where ATen departs from its pattern, in which `f` has `f.out` and `f.dim` has `f.dim_out`.
constexpr auto irregular_out_names = std::to_array<OutNames>({
    {"aten::all", "all_out"},
    {"aten::all.dim", "out"},
    {"aten::any", "all_out"},
    {"aten::any.dim", "out"},
    {"aten::frobenius_norm.dim", "out"},
    {"aten::kthvalue", "values"},
    {"aten::max", "unary_out"},
    {"aten::max.dim", "dim_max", {"max", "max_values"}},
    {"aten::mean", "dtype_out"},
    {"aten::mean.dim", "out"},
    {"aten::median.dim", "dim_values"},
    {"aten::min", "unary_out"},
    {"aten::min.dim", "dim_min", {"min", "min_indices"}},
    {"aten::mode", "values"},
    {"aten::nanmedian.dim", "dim_values"},
    {"aten::norm.ScalarOpt_dim", "out"},
    {"aten::norm.ScalarOpt_dim_dtype", "dtype_out"},
    {"aten::prod.dim_int", "int_out"},
    {"aten::std.dim", "out"},
    {"aten::sum.dim_IntList", "IntList_out"},
    {"aten::var.dim", "out"},
    // ATen has no such forms. These are named after those of `all` and `any`.
    {"aten::std", "all_out"},
    {"aten::var", "all_out"},
});

void define_named_out_form(Library& lib, const Op& functional) {
  const Schema& schema = functional.schema();
  std::string overload = schema.overload.empty() ? "out" : schema.overload + "_out";
  std::vector<std::string> outputs;
  for (const Parameter& result : schema.results) {
    const std::string numbered =
        schema.results.size() == 1 ? "out" : fmt::format("out{}", outputs.size());
    outputs.push_back(result.name.empty() ? numbered : result.name);
  }
  const auto* const irregular = std::ranges::find(
      irregular_out_names, std::string_view(functional.full_name()), &OutNames::functional);
  if (irregular != irregular_out_names.end()) {
    overload = irregular->overload;
    if (!irregular->outputs[0].empty()) {
      outputs.assign(irregular->outputs.begin(), irregular->outputs.end());
    }
  }
  // It counts as defined where its functional form is, so the manual lists the two together.
  define_copying_out_form(lib, functional, overload, outputs,
                          functional.registrations()[0].location);
}

}  // namespace

void define_reduction_out_forms(Builtins& libs) {
  for (Library* const lib : {&libs.aten, &libs.strata}) {
    for (const Op& op : lib->ops()) {
      if (op.has_tag(Tag::reduction)) {
        define_named_out_form(*lib, op);
      }
    }
  }
  for (const std::string_view scan :
       {"aten::cummax", "aten::cummin", "aten::cumprod", "aten::cumsum", "aten::logcumsumexp"}) {
    define_named_out_form(libs.aten, get_op(scan));
  }
}

}  // namespace strata

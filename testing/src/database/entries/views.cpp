// Views, and the operators that write to the part of a tensor that a view shows.
#include <strata/kernels/views.h>

#include "../makers.h"

namespace strata::entries {
namespace {

/// For each case, a tensor of that shape and then the other arguments.
Maker of_shapes(std::vector<std::pair<Shape, Values>> cases) {
  return [cases = std::move(cases)](Sampler& make) {
    Samples samples;
    for (const auto& [shape, others] : cases) {
      Values args = others;
      args.insert(args.begin(), values(make, shape));
      samples.emplace_back(args);
    }
    return samples;
  };
}

/// The samples of the operator `view`, each with a source in the shape of that view.
Maker scattering(const std::string& view, const Maker& maker) {
  return [=](Sampler& make) {
    Samples samples = maker(make);
    for (Sample& sample : samples) {
      const Tensor part = get_op(view).call(sample.args)[0].as<Tensor>();
      sample.args.insert(sample.args.begin() + 1, values(make, part.sym_sizes()));
    }
    return samples;
  };
}

Samples strided_without_overlap(Sampler& make) {
  return {{values(make, {3, 4}), Dims{2, 2}, Dims{1, 4}, 1},
          {values(make, {5}), Dims{}, Dims{}, 3},
          {t(slice(values(make, {3, 3}), 0, 1)), Dims{2}, Dims{2}}};
}

Samples strided(Sampler& make) {
  Samples samples = strided_without_overlap(make);
  samples.push_back({values(make, {6}), Dims{3, 2}, Dims{1, 1}});
  samples.push_back({values(make, {3}), Dims{2, 3}, Dims{0, 1}, 0});
  return samples;
}

}  // namespace

Entries views() {
  const Maker select = of_shapes({{{3, 4}, {0, 1}}, {{2, 3, 2}, {1, -1}}, {{3}, {-1, 0}}});
  const Maker slice =
      of_shapes({{{3, 4}, {}}, {{3, 4}, {1, 1, 3}}, {{5, 2}, {0, -4, 99, 2}}, {{4}, {-1, 3, 1}}});
  const Maker diagonal =
      of_shapes({{{3, 4}, {}}, {{3, 2, 4}, {1, 2, 0}}, {{4, 3}, {-2, -2, -1}}, {{2, 2}, {5}}});
  return {
      {"aten::alias", unary(), real_and_complex_dtypes},
      {"aten::detach", unary(), real_and_complex_dtypes},
      {"aten::view",
       of_shapes(
           {{{2, 6}, {Dims{2, 3, 2}}}, {{2, 3}, {Dims{-1}}}, {{}, {Dims{1, 1}}}, {{1}, {Dims{}}}}),
       real_and_complex_dtypes},
      {"aten::expand",
       of_shapes({{{2, 1}, {Dims{-1, 3}}}, {{3}, {Dims{2, 3}}}, {{}, {Dims{2}}}, {{}, {Dims{}}}}),
       real_and_complex_dtypes},
      {"aten::permute",
       of_shapes({{{2, 3, 4}, {Dims{2, 0, 1}}}, {{2, 3}, {Dims{-1, 0}}}, {{}, {Dims{}}}}),
       real_and_complex_dtypes},
      {"aten::transpose.int", of_shapes({{{2, 3, 4}, {0, 2}}, {{2, 3}, {-1, 1}}, {{}, {0, -1}}}),
       real_and_complex_dtypes},
      {"aten::t", unary(), real_and_complex_dtypes},
      {"aten::squeeze.dim", of_shapes({{{2, 1, 3}, {1}}, {{1, 3}, {-1}}, {{1}, {0}}, {{}, {0}}}),
       real_and_complex_dtypes},
      {"aten::squeeze.dims",
       of_shapes({{{1, 3, 1}, {Dims{0, 1, -1}}}, {{1, 3}, {Dims{}}}, {{}, {Dims{0}}}}),
       real_and_complex_dtypes},
      {"aten::unsqueeze", of_shapes({{{2, 3}, {1}}, {{2, 3}, {2}}, {{3}, {-2}}, {{}, {0}}}),
       real_and_complex_dtypes},
      // It replaces the storage, which neither a history nor the examples of a batch can survive.
      {"aten::resize_",
       of_shapes({{{2, 3}, {Dims{3, 2}}}, {{4}, {Dims{2}}}, {{}, {Dims{2, 2}}}}),
       real_and_complex_dtypes,
       {.gradient = false, .vmap = false}},

      {"aten::select.int", select, real_and_complex_dtypes},
      {"aten::select_scatter", scattering("aten::select.int", select), real_and_complex_dtypes},
      {"aten::slice.Tensor", slice, real_and_complex_dtypes},
      {"aten::slice_scatter", scattering("aten::slice.Tensor", slice), real_and_complex_dtypes},
      {"aten::split.Tensor", of_shapes({{{5, 2}, {2}}, {{2, 4}, {2, 1}}, {{3}, {9, -1}}}),
       real_and_complex_dtypes},
      {"aten::split_with_sizes", of_shapes({{{5, 2}, {Dims{2, 3}}}, {{2, 4}, {Dims{1, 0, 3}, 1}}}),
       real_and_complex_dtypes},
      {"aten::unbind.int", of_shapes({{{3, 2}, {}}, {{2, 3, 2}, {1}}, {{2}, {-1}}}),
       real_and_complex_dtypes},

      {"aten::diagonal", diagonal, real_and_complex_dtypes},
      {"aten::diagonal_scatter", scattering("aten::diagonal", diagonal), real_and_complex_dtypes},
      {"aten::unfold",
       of_shapes({{{5, 2}, {0, 3, 1}}, {{2, 7}, {-1, 2, 3}}, {{3}, {0, 0, 2}}, {{}, {0, 1, 1}}}),
       real_and_complex_dtypes},

      {"aten::as_strided", strided, real_and_complex_dtypes},
      {"strata::strided_copy", strided, real_and_complex_dtypes},
      {"aten::as_strided_scatter", scattering("aten::as_strided", strided_without_overlap),
       real_and_complex_dtypes},
      {"strata::strided_sum",
       of_shapes(
           {{{2, 3}, {Dims{1, 2}, 1, 8}}, {{3, 2}, {Dims{1, 1}, 0, 4}}, {{}, {Dims{}, 2, 3}}}),
       real_and_complex_dtypes},
  };
}

}  // namespace strata::entries

#include "capture/layers.h"

#include <set>
#include <string_view>

namespace strata::detail {

bool is_layer(const Op& op, Arguments args) {
  static const std::set<std::string_view> layers{"aten::adaptive_avg_pool1d",
                                                 "aten::adaptive_avg_pool2d",
                                                 "aten::adaptive_avg_pool3d",
                                                 "aten::avg_pool1d",
                                                 "aten::batch_norm",
                                                 "aten::conv1d",
                                                 "aten::conv2d",
                                                 "aten::conv3d",
                                                 "aten::conv_transpose1d",
                                                 "aten::conv_transpose2d",
                                                 "aten::conv_transpose3d",
                                                 "aten::embedding",
                                                 "aten::group_norm",
                                                 "aten::layer_norm",
                                                 "aten::linear",
                                                 "aten::log_softmax",
                                                 "aten::matmul",
                                                 "aten::max_pool1d",
                                                 "aten::max_pool2d",
                                                 "aten::max_pool3d",
                                                 "aten::native_group_norm",
                                                 "aten::native_layer_norm",
                                                 "aten::_native_batch_norm_legit_functional",
                                                 "aten::_native_batch_norm_legit_no_training",
                                                 "aten::rms_norm",
                                                 "aten::scaled_dot_product_attention",
                                                 "aten::softmax"};
  // The parts of these include operators of Strata's own, which PyTorch could not load.
  static const std::set<std::string_view> portable{"_weight_int8pack_mm",
                                                   "binary_cross_entropy",
                                                   "cholesky",
                                                   "cholesky_inverse",
                                                   "cholesky_solve",
                                                   "cov",
                                                   "ctc_loss",
                                                   "cummax",
                                                   "cummin",
                                                   "embedding_bag",
                                                   "fractional_max_pool2d",
                                                   "fractional_max_pool3d",
                                                   "histc",
                                                   "histogram",
                                                   "histogramdd",
                                                   "inverse",
                                                   "istft",
                                                   "linalg_cholesky",
                                                   "linalg_cholesky_ex",
                                                   "linalg_householder_product",
                                                   "linalg_inv",
                                                   "linalg_inv_ex",
                                                   "linalg_ldl_factor",
                                                   "linalg_ldl_factor_ex",
                                                   "linalg_ldl_solve",
                                                   "linalg_lstsq",
                                                   "linalg_lu",
                                                   "linalg_lu_factor",
                                                   "linalg_lu_factor_ex",
                                                   "linalg_lu_solve",
                                                   "linalg_matrix_exp",
                                                   "linalg_matrix_power",
                                                   "linalg_pinv",
                                                   "linalg_solve",
                                                   "linalg_solve_ex",
                                                   "linalg_solve_triangular",
                                                   "linalg_tensorinv",
                                                   "linalg_tensorsolve",
                                                   "logcumsumexp",
                                                   "lu_solve",
                                                   "lu_unpack",
                                                   "matrix_exp",
                                                   "matrix_power",
                                                   "mode",
                                                   "multilabel_margin_loss",
                                                   "nanquantile",
                                                   "ormqr",
                                                   "pinverse",
                                                   "quantile",
                                                   "segment_reduce",
                                                   "triangular_solve"};
  const std::string_view name = op.schema().bare_name();
  const bool is_portable =
      op.name().starts_with("aten::") &&
      (portable.contains(name) || name.find("_polynomial_") != std::string_view::npos);
  // Its check then is a call of its own, which no pass drops.
  if (const auto checks = op.schema().find_argument("check_errors");
      is_portable && checks && args[*checks].as<bool>()) {
    return false;
  }
  if (op.full_name() == "aten::histogramdd.TensorList_bins") {  // It returns its arguments.
    return false;
  }
  if (op.name() == "aten::batch_norm") {  // In training, it writes to any statistics that it has.
    return !args[5].as<bool>() || (args[3].is_none() && args[4].is_none());
  }
  return layers.contains(op.name()) || (is_portable && !op.schema().is_mutating());
}

}  // namespace strata::detail

#pragma once

#include <strata/core/tensor.h>

#include <cstdint>
#include <vector>

// The loops of the sample operators. They take arguments that the shape rules have passed.
namespace strata::sample {

void cube_cpu(const Tensor& x, Tensor& cubed, Tensor& slope);
void mul_cpu(const Tensor& x, const Tensor& y, Tensor& out);
void mul_scalar_cpu(const Tensor& x, double scalar, Tensor& out);
void sort_cpu(const Tensor& x, int64_t dim, Tensor& values, Tensor& ind, Tensor& ind_inv);
void take_cpu(const Tensor& x, const Tensor& ind, const Tensor& ind_inv, int64_t dim, Tensor& out);
[[nodiscard]] Tensor nonzero_cpu(const Tensor& x);
[[nodiscard]] Tensor nms_cpu(const Tensor& boxes, const Tensor& scores, double iou_threshold);
void view_copy_cpu(const Tensor& x, const Dims& shape, Tensor& out);
void cat_cpu(const std::vector<Tensor>& xs, int64_t dim, Tensor& out);
/// `pieces` have their shapes already.
void split_cpu(const Tensor& x, int64_t dim, const std::vector<Tensor>& pieces);

}  // namespace strata::sample

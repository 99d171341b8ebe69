// Connectionist temporal classification (Graves et al., 2006).
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <span>

#include "losses/loss_reduction.h"
#include "special/definitions.h"
#include "support/checks.h"
#include "support/leading_batch.h"
#include "support/precision.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

/// The primitives take further leading dimensions, the same for all their tensors. Gives those,
/// and then the number of sequences.
Shape ctc_sequences(const TensorSpec& log_probs, const TensorSpec& targets,
                    const TensorSpec& input_lengths, const TensorSpec& target_lengths,
                    int64_t blank) {
  require_floating(log_probs.dtype, "log_probs");
  if (log_probs.dim() < 3) {
    throw ShapeError("argument 'log_probs' has shape {}, but must be [steps, sequences, classes]",
                     log_probs.shape);
  }
  if (blank < 0 || !expect(log_probs.shape.back() > blank)) {
    throw ValueError("argument 'blank' is {}, but must be one of the {} classes", blank,
                     log_probs.shape.back());
  }
  const Shape leading = all_but_last(log_probs.shape, 3);
  Shape sequences = joined(leading, {log_probs.shape[log_probs.dim() - 2]});
  for (const NamedSpec& x : {NamedSpec{"targets", targets},
                             {"input_lengths", input_lengths},
                             {"target_lengths", target_lengths}}) {
    if (!is_integer(x.spec.dtype)) {
      throw TypeError("argument '{}' is {}, but must be of an integer dtype", x.name, x.spec.dtype);
    }
  }
  require_shape({"input_lengths", input_lengths}, sequences);
  require_shape({"target_lengths", target_lengths}, sequences);
  const Shape rows = all_but_last(targets.shape, 1);
  if (targets.dim() == 0 ||
      !expect_equal(rows, rows.size() == leading.size() ? leading : sequences)) {
    throw ShapeError(
        "argument 'targets' has shape {}, but must have a row for each of {} sequences, or hold "
        "them end to end",
        targets.shape, sequences.back());
  }
  return sequences;
}

std::tuple<TensorSpec, TensorSpec> ctc_forward_shape(
    const TensorSpec& log_probs, const TensorSpec& targets, const TensorSpec& input_lengths,
    const TensorSpec& target_lengths, int64_t blank, Unused /*zero_infinity*/, SymInt states) {
  const Shape sequences = ctc_sequences(log_probs, targets, input_lengths, target_lengths, blank);
  return {{sequences, log_probs.dtype},
          {joined(sequences, {log_probs.shape[log_probs.dim() - 3], states}), log_probs.dtype}};
}

TensorSpec ctc_backward_shape(const TensorSpec& log_probs, const TensorSpec& targets,
                              const TensorSpec& input_lengths, const TensorSpec& target_lengths,
                              int64_t blank) {
  (void)ctc_sequences(log_probs, targets, input_lengths, target_lengths, blank);
  return {log_probs.shape, log_probs.dtype};
}

/// The derivative of each sequence's loss by its own log-probabilities.
Tensor ctc_slopes(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                  const Tensor& target_lengths, int64_t blank, bool zero_infinity) {
  return call<"strata::ctc_backward">(widen(log_probs), targets, input_lengths, target_lengths,
                                      blank, zero_infinity);
}

std::tuple<Tensor, Tensor, Tensor, Tensor> ctc_vjp(std::span<const Tensor> grads,
                                                   const Tensor& log_probs, const Tensor& targets,
                                                   const Tensor& input_lengths,
                                                   const Tensor& target_lengths, int64_t blank,
                                                   bool zero_infinity) {
  const Tensor slopes =
      ctc_slopes(log_probs, targets, input_lengths, target_lengths, blank, zero_infinity);
  return {slopes * unsqueeze(unsqueeze(grads[0], -2), -1), {}, {}, {}};
}

std::tuple<Tensor, Tensor> ctc_jvp(std::span<const Tensor> tangents, const Tensor& log_probs,
                                   const Tensor& targets, const Tensor& input_lengths,
                                   const Tensor& target_lengths, int64_t blank,
                                   bool zero_infinity) {
  const Tensor slopes =
      ctc_slopes(log_probs, targets, input_lengths, target_lengths, blank, zero_infinity);
  // Padding may hold anything, and so may its tangents.
  return {sum(where(slopes == 0, 0, slopes * tangents[0]), Dims{-3, -1}), {}};
}

/// A vector, from a list or from a tensor of any shape.
Tensor ctc_lengths(const Value& lengths, Device device) {
  if (lengths.is_tensor()) {
    return to(flatten(lengths.as<Tensor>()), device);
  }
  const auto list = lengths.as<Dims>();
  return tensor(std::span(list.data(), list.size()), device);
}

/// `args` starts as those of `ctc_loss` do.
std::tuple<Tensor, Tensor> ctc_call(const Tensor& log_probs, Arguments args, bool zero_infinity,
                                    SymInt states) {
  require_rank({"log_probs", log_probs.spec()}, 3);
  const Device device = log_probs.device();
  return call<"strata::ctc_forward", std::tuple<Tensor, Tensor>>(
      log_probs, to(args[1].as<Tensor>(), device, DType::int64), ctc_lengths(args[2], device),
      ctc_lengths(args[3], device), args[4].as<int64_t>(), zero_infinity, states);
}

Values ctc_loss_composite(const Op& /*op*/, Arguments args) {
  const auto& given = args[0].as<Tensor>();
  const Reduction reduction = parse_reduction(args[5].as<int64_t>());
  const bool zero_infinity = args[6].as<bool>();
  const bool is_single = given.dim() == 2;
  const Tensor log_probs = widen(is_single ? unsqueeze(given, 1) : given);
  Tensor losses = std::get<0>(ctc_call(log_probs, args, zero_infinity, 0));
  if (zero_infinity) {
    losses = masked_fill(losses, losses == INFINITY, 0);
  }
  if (reduction == Reduction::mean) {
    losses = losses / clamp_min(ctc_lengths(args[3], given.device()), 1);
  }
  return {round_to(reduce(is_single ? squeeze(losses, 0) : losses, reduction), given.dtype())};
}

/// Also gives the forward variables, which have a state for each label and blank of the longest
/// target.
Values ctc_with_table_composite(const Op& /*op*/, Arguments args) {
  SymInt longest = 0;
  if (args[3].is_tensor()) {
    const Tensor lengths = to(flatten(args[3].as<Tensor>()), DType::int64);
    longest = item(max(cat({lengths, new_zeros(lengths, {1})}))).to_sym_int();
    check(longest >= 0);
  } else if (const auto list = args[3].as<Dims>(); !list.empty()) {
    longest = std::max<int64_t>(std::ranges::max(list), 0);
  }
  const auto [losses, table] =
      ctc_call(args[0].as<Tensor>(), args, args[5].as<bool>(), (2 * longest) + 1);
  return {losses, table};
}

}  // namespace

void define_ctc_ops(Builtins& libs) {
  const auto operands = [](std::string_view lengths) {
    return fmt::format("Tensor log_probs, Tensor targets, {0} input_lengths, {0} target_lengths",
                       lengths);
  };
  libs.strata
      .define(fmt::format(
          "ctc_forward({}, int blank, bool zero_infinity, SymInt states) -> (Tensor, Tensor)",
          operands("Tensor")))
      .shape(ctc_forward_shape)
      .vjp(ctc_vjp)
      .jvp(ctc_jvp)
      .non_differentiable_result(1)
      .batch(batch_all_first);
  libs.strata
      .define(fmt::format("ctc_backward({}, int blank, bool zero_infinity) -> Tensor",
                          operands("Tensor")))
      .shape(ctc_backward_shape)
      .vjp([](const Tensor& /*grad*/) -> Gradients {
        throw ValueError("ctc_loss has only a first derivative; detach() its gradient");
      })
      .jvp(from_vjp)
      .batch(batch_all_first);

  Library& lib = libs.aten;
  for (const auto& [overload, lengths] : {std::pair{"IntList", "int[]"}, {"Tensor", "Tensor"}}) {
    lib
        .define(fmt::format(
            "ctc_loss.{}({}, int blank=0, int reduction=1, bool zero_infinity=False) -> Tensor",
            overload, operands(lengths)))
        .composite(ctc_loss_composite)
        .tag(Tag::autocast_wide);
  }
  const std::string rest = ", int blank=0, bool zero_infinity=False) -> (Tensor, Tensor)";
  lib.define("_ctc_loss(" + operands("int[]") + rest).composite(ctc_with_table_composite);
  lib.define("_ctc_loss.Tensor(" + operands("Tensor") + rest)
      .composite(ctc_with_table_composite)
      .tag(Tag::data_dependent);
}

}  // namespace strata

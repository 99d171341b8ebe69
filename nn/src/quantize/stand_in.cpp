#include "quantize/stand_in.h"

#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/handle_watch.h>
#include <strata/core/detail/tensor_slot.h>
#include <strata/core/wrapper.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/dispatch/key_scope.h>
#include <strata/dispatch/library.h>
#include <strata/graph/detail/numbers.h>
#include <strata/kernels/narrow.h>
#include <strata/kernels/views.h>
#include <strata/nn/detail/quantize.h>

#include <algorithm>

namespace strata::detail {
namespace {

struct NarrowWeight final : Attachment {
  [[nodiscard]] std::string describe() const override { return "quantised"; }
  [[nodiscard]] std::string why_no_data() const override { return "it is quantised; clone() it"; }

  [[nodiscard]] NarrowMatrix matrix() const {
    return {codes->tensor(), scales ? scales->tensor() : Tensor(), columns};
  }

  std::shared_ptr<TensorSlot> codes;
  std::shared_ptr<TensorSlot> scales;
  int64_t rows = 0;
  int64_t columns = 0;
  /// The tensor that a module was given.
  const void* whole = nullptr;
};

Key narrow_weight_key();

Tensor wrap_narrow(const NarrowWeight& model, const TensorSpec& spec, Device device) {
  auto state = std::make_unique<NarrowWeight>();
  state->codes = model.codes;
  state->scales = model.scales;
  state->rows = model.rows;
  state->columns = model.columns;
  const Tensor whole = make_wrapper(narrow_weight_key(), {{model.rows, model.columns}, spec.dtype},
                                    std::move(state), device);
  return whole.make_view(spec);
}

/// The whole rows that a view of a weight shows.
struct ShownRows {
  NarrowMatrix matrix;
  /// Whether they are the view's columns.
  bool is_flipped;
};

std::optional<ShownRows> shown_rows(const Value& value) {
  const auto* const state =
      value.is_tensor() ? wrapper_state<NarrowWeight>(value.as<Tensor>()) : nullptr;
  if (state == nullptr || value.as<Tensor>().dim() != 2) {
    return std::nullopt;
  }
  const auto& view = value.as<Tensor>();
  for (const int64_t d : {0, 1}) {
    if (view.size(1 - d) == state->columns && view.stride(1 - d) == 1 &&
        view.stride(d) == state->columns && view.storage_offset() % state->columns == 0) {
      NarrowMatrix matrix = state->matrix();
      const int64_t first = view.storage_offset() / state->columns;
      for (Tensor* const part : {&matrix.codes, &matrix.scales}) {
        if (part->defined() && view.size(d) != state->rows) {
          *part = narrow(*part, 0, first, view.size(d));
        }
      }
      return ShownRows{std::move(matrix), d == 1};
    }
  }
  return std::nullopt;
}

Tensor widened_weight(const Tensor& view) {
  const auto* const state = wrapper_state<NarrowWeight>(view);
  if (state == nullptr) {
    return view;
  }
  if (const std::optional<ShownRows> rows = shown_rows(view)) {
    const Tensor matrix = narrow_matrix(rows->matrix, view.dtype());
    return rows->is_flipped ? t(matrix) : matrix;
  }
  return as_strided(narrow_matrix(state->matrix(), view.dtype()), view.sym_sizes(),
                    view.sym_strides(), view.sym_storage_offset());
}

/// The result of a call that can read the codes as they are. Any that the plain operator would
/// refuse is left to it.
std::optional<Tensor> narrow_call(const Op& op, Arguments args) {
  const std::string& name = op.full_name();
  if (name == "aten::embedding") {
    const std::optional<ShownRows> rows = shown_rows(args[0]);
    return rows && !rows->is_flipped
               ? std::optional(narrow_embedding(rows->matrix, args[1].as<Tensor>(),
                                                args[0].as<Tensor>().dtype()))
               : std::nullopt;
  }
  const bool is_linear = name == "aten::linear";
  const bool is_addmm = name == "aten::addmm";
  if (!is_linear && name != "aten::matmul" && name != "aten::mm" &&
      !(is_addmm && args[3].as<Scalar>().is(1) && args[4].as<Scalar>().is(1))) {
    return std::nullopt;
  }
  const auto& input = args[is_addmm ? 1 : 0].as<Tensor>();
  const Value& weight = args[is_addmm ? 2 : 1];
  const std::optional<ShownRows> rows = shown_rows(weight);
  if (!rows || input.dtype() != weight.as<Tensor>().dtype() ||
      (input.dim() != 2 && !is_linear && name != "aten::matmul")) {
    return std::nullopt;
  }
  const Tensor bias = is_linear || is_addmm ? args[is_addmm ? 0 : 2].as<Tensor>() : Tensor();
  return narrow_linear(widened_weight(input), rows->matrix, widened_weight(bias),
                       is_linear != rows->is_flipped);
}

/// The views that a call gives of a weight, which no mode need see. Nothing if it needs elements.
std::optional<Values> narrow_views(const Op& op, Arguments args) {
  const auto is_plain = [](const Value& argument) {
    return argument.tensors().empty() &&
           std::ranges::none_of(numbers_in(argument), &Scalar::is_symbolic);
  };
  if (!op.schema().arguments[0].alias || !args[0].is_tensor() ||
      op.full_name() == "aten::view.dtype" || !std::ranges::all_of(args.subspan(1), is_plain)) {
    return std::nullopt;
  }
  const auto& weight = args[0].as<Tensor>();
  // Autocast casts a weight before it passes a product on.
  if (op.full_name() == "aten::to.dtype" && is_half_precision(args[1].as<DType>()) &&
      !args[3].as<bool>() && args[4].is_none()) {
    TensorSpec spec = weight.spec();
    spec.dtype = args[1].as<DType>();
    return Values{wrap_narrow(*wrapper_state<NarrowWeight>(weight), spec, weight.device())};
  }
  const CleanStateScope clean;
  const ExcludeKeys beneath(narrow_weight_key());
  try {
    return op.call(args);
  } catch (const DataAccessError&) {  // As `reshape` may, it had to copy.
    return std::nullopt;
  }
}

/// A trace meets only the codes, so it would not notice that the weight's variable gets another.
void assume_in_place(const Tensor& weight) {
  struct Watched {
    explicit Watched(Tensor tensor) : held(std::move(tensor)) {}

    Tensor held;
    HandleWatch watch{held};
  };
  // A view is made anew by each call, from a weight that has come by here.
  if (Assumptions* const compiled = Assumptions::current();
      compiled != nullptr && weight.impl_or_null() == wrapper_state<NarrowWeight>(weight)->whole) {
    compiled->add(weight.impl_or_null(), [watched = std::make_shared<const Watched>(weight)] {
      return !watched->watch.is_displaced();
    });
  }
}

Values narrow_weight_fallback(const Op& op, Arguments args) {
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter& parameter = op.schema().arguments[i];
    for (const Tensor& tensor : args[i].tensors()) {
      if (!is_narrow_weight(tensor)) {
        continue;
      }
      if (parameter.is_written() || (tensor.requires_grad() && is_grad_enabled())) {
        throw TypeError("argument '{}' is a quantised weight, which cannot be written or trained",
                        parameter.name);
      }
      assume_in_place(tensor);
    }
  }
  if (std::optional<Tensor> result = narrow_call(op, args)) {
    return {std::move(*result)};
  }
  if (std::optional<Values> views = narrow_views(op, args)) {
    return std::move(*views);
  }
  return op.call(map_tensors(args, widened_weight));
}

Key narrow_weight_key() {
  // Above Composite, so that it sees whole layers, and the transforms and the tape only its calls.
  static const Key key = [] {
    const Key claimed = claim_key("QuantizedWeight", KeyPlace::above_autograd);
    Library lib("strata", Library::Kind::implementation);
    lib.fallback(claimed, narrow_weight_fallback);
    std::move(lib).release();
    return claimed;
  }();
  return key;
}

}  // namespace

Tensor make_narrow_weight(const NarrowMatrix& matrix, DType dtype) {
  NarrowWeight state;
  state.codes = std::make_shared<TensorSlot>(matrix.codes);
  state.scales = matrix.scales.defined() ? std::make_shared<TensorSlot>(matrix.scales) : nullptr;
  state.rows = matrix.codes.size(0);
  state.columns = matrix.columns;
  Tensor weight = wrap_narrow(state, {{state.rows, state.columns}, dtype}, matrix.codes.device());
  wrapper_state<NarrowWeight>(weight)->whole = weight.impl_or_null();
  return weight;
}

std::vector<std::pair<std::string, Tensor*>> narrow_parts(const Tensor& tensor) {
  std::vector<std::pair<std::string, Tensor*>> parts;
  if (const auto* const state = wrapper_state<NarrowWeight>(tensor)) {
    parts.emplace_back(codes_suffix, &state->codes->tensor());
    if (state->scales) {
      parts.emplace_back(scales_suffix, &state->scales->tensor());
    }
  }
  return parts;
}

bool is_narrow_weight(const Tensor& tensor) {
  return wrapper_state<NarrowWeight>(tensor) != nullptr;
}

}  // namespace strata::detail

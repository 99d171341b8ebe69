// The built-in operators that the compiler knows by name or by family. Any other runs its kernel.
#include <strata/dispatch/detail/builtin_kernels.h>
#include <strata/ops/reduction_rule.h>

#include <algorithm>
#include <map>

#include "ir/geometry.h"
#include "lower/lowering.h"

namespace strata::planning {
namespace {

/// Up to this many multiplications, a product with a vector is cheaper as part of a fused loop.
constexpr int64_t fusible_product = 1 << 12;

/// One call, with the spec of its first result.
class Primitive {
 public:
  using Result = std::optional<View>;

  Primitive(Lowering& lowering, const OpCall& call, const std::vector<View>& reads,
            const TensorSpec& spec, const std::string& name)
      : to_(lowering), call_(call), reads_(reads), spec_(spec), name_(name) {}

  Result lower() {
    using Rule = Result (Primitive::*)();
    static const std::map<std::string_view, Rule> rules = {
        {"aten::clone", &Primitive::copy_of<0>},
        {"aten::_to_copy", &Primitive::copy_of<0>},
        {"aten::copy", &Primitive::copy_of<1>},
        {"strata::with_elements", &Primitive::copy_of<1>},
        {"aten::fill", &Primitive::fill},
        {"aten::full", &Primitive::fill},
        {"aten::full_like", &Primitive::fill},
        {"aten::zero", &Primitive::fill_with<0>},
        {"aten::zeros", &Primitive::fill_with<0>},
        {"aten::zeros_like", &Primitive::fill_with<0>},
        {"aten::ones", &Primitive::fill_with<1>},
        {"aten::ones_like", &Primitive::fill_with<1>},
        {"aten::empty", &Primitive::declare},
        {"aten::empty_like", &Primitive::declare},
        {"aten::empty_strided", &Primitive::declare},
        {"aten::cat", &Primitive::cat},
        {"aten::constant_pad_nd", &Primitive::pad},
        {"aten::select_scatter", &Primitive::scatter_view},
        {"aten::slice_scatter", &Primitive::scatter_view},
        {"aten::diagonal_scatter", &Primitive::scatter_view},
        {"aten::index_put", &Primitive::update},
        {"aten::index_add", &Primitive::update},
        {"aten::scatter", &Primitive::update},
        {"aten::scatter_add", &Primitive::update},
        {"aten::mm", &Primitive::product},
        {"aten::bmm", &Primitive::product},
        {"aten::addmm", &Primitive::product},
        {"aten::_native_batch_norm_legit_no_training", &Primitive::batch_norm},
    };
    if (const auto rule = rules.find(call_.op.name()); rule != rules.end()) {
      return (this->*rule->second)();
    }
    if (const ReductionRule* const rule = reduction_rule(call_.op)) {
      return reduce(*rule);
    }
    return to_.emit_map(call_, reads_, spec_, name_);
  }

 private:
  [[nodiscard]] bool has_tensor(size_t argument) const { return call_.args[argument].is_tensor(); }
  [[nodiscard]] const View& tensor(size_t argument) const {
    return reads_[call_.args[argument].reads[0]];
  }
  [[nodiscard]] const Value& literal(size_t argument) const { return call_.args[argument].literal; }
  [[nodiscard]] Value named(std::string_view name) const {
    const std::optional<size_t> position = call_.op.schema().find_argument(name);
    return position ? literal(*position) : Value();
  }
  [[nodiscard]] bool is_wide_float() const {
    return spec_.dtype == DType::float32 || spec_.dtype == DType::float64;
  }

  template <size_t Source>
  Result copy_of() {
    return to_.emit_copy(spec_, tensor(Source), name_);
  }

  template <int Number>
  Result fill_with() {
    return to_.emit_fill(spec_, Number, name_);
  }

  Result fill() {
    if (has_tensor(1)) {
      return copy_of<1>();
    }
    // The kernel checks that a number fits.
    const auto& value = literal(1).as<Scalar>();
    return !value.is_symbolic() || is_wide_float() || spec_.dtype == DType::int64
               ? Result(to_.emit_fill(spec_, value, name_))
               : std::nullopt;
  }

  Result declare() {
    return to_.emit({"", Declare(), {}, {to_.program.add_temporary(spec_)}}).writes[0];
  }

  Result cat() {
    View all = is_empty(spec_) ? *declare() : to_.program.add_temporary(spec_);
    const int64_t dim = wrap_dim(literal(1).as<int64_t>(), spec_.dim());
    View part = all;
    std::string name = name_;
    for (const View& piece : reads_) {
      if (!is_empty(piece.spec)) {
        part.spec.shape[dim] = piece.spec.shape[dim];
        to_.emit_copy(part, piece, std::exchange(name, {}));
        part.spec.offset += piece.spec.shape[dim] * spec_.strides[dim];
      }
    }
    return all;
  }

  Result pad() {
    const auto amounts = literal(1).as<Shape>();
    const auto value = literal(2).as<Scalar>();
    if (value.is_symbolic() || is_empty(tensor(0).spec) || is_storage_dtype(spec_.dtype) ||
        std::ranges::any_of(
            amounts, [](SymInt amount) { return amount.is_symbolic() || amount.word() < 0; })) {
      return std::nullopt;
    }
    Shape before(spec_.shape.size(), 0);
    for (size_t i = 0; i < amounts.size(); i += 2) {
      before[before.size() - 1 - (i / 2)] = amounts[i];
    }
    View all = to_.program.add_temporary(spec_);
    const Framing framing(all.spec, tensor(0).spec.shape, before);
    to_.emit_copy({all.buffer, framing.inside}, tensor(0), name_);
    for (const TensorSpec& margin : framing.margins) {
      to_.emit({"pad", Fill{value}, {}, {{all.buffer, settled(margin)}}});
    }
    return all;
  }

  // These two copy their first argument, and write to the copy. A pass removes the copy if it can.

  Result scatter_view() {
    const std::string_view name = call_.op.schema().bare_name();
    const Op view = get_op(name.starts_with("select")  ? "aten::select.int"
                           : name.starts_with("slice") ? "aten::slice.Tensor"
                                                       : "aten::diagonal");
    View all = to_.emit_copy(spec_, tensor(0));
    Values args = {stand_in(all.spec)};
    for (size_t i = 2; i < call_.args.size(); ++i) {
      args.push_back(literal(i));
    }
    ShapeContext context(view);
    TensorSpec part = settled(std::get<TensorSpec>(view.result_specs(context, args)[0]));
    part.shape = tensor(1).spec.shape;
    to_.emit_copy({all.buffer, std::move(part)}, tensor(1), name_);
    return all;
  }

  Result update() {
    const std::string& overload = call_.op.schema().overload;
    const std::optional<Op> in_place =
        find_op(fmt::format("{}_{}{}", call_.op.name(), overload.empty() ? "" : ".", overload));
    if (!in_place || in_place->is_composite() || !detail::runs_builtin_code(*in_place)) {
      return std::nullopt;
    }
    std::vector<View> reads = reads_;
    View all = reads[0] = to_.emit_copy(spec_, tensor(0));
    to_.emit({.name = name_,
              .work = KernelCall{{*in_place, call_.args}},
              .reads = std::move(reads),
              .writes = {all},
              .may_throw = true});
    return all;
  }

  Result reduce(const ReductionRule& rule) {
    const TensorSpec& self = tensor(0).spec;
    if (rule.combine == Combine::multiply || rule.finish > Finish::mean || is_empty(self) ||
        is_complex(spec_.dtype)) {
      return std::nullopt;
    }
    const Value dim = named("dim");
    const ReducedDims dims =
        dim.is_number() ? ReducedDims(self.dim(), dim.as<int64_t>())
                        : ReducedDims(self.dim(), dim.as<std::optional<Dims>>(), rule.empty_dims);
    View result = to_.program.add_temporary(spec_);
    const DType element = rule.element_dtype(self.dtype, named("dtype").as<std::optional<DType>>());
    to_.emit({name_,
              Reduce{rule.combine, element, rule.finish == Finish::mean},
              {tensor(0)},
              {{result.buffer, {dims.result_shape(self.shape, true), spec_.dtype}}}});
    return result;
  }

  Result product() {
    const size_t left = call_.args.size() > 2 ? 1 : 0;
    View a = tensor(left);
    View b = tensor(left + 1);
    if (!is_wide_float() || is_empty(a.spec) || is_empty(b.spec) ||
        (left == 1 && !(literal(3).as<Scalar>().is(1) && literal(4).as<Scalar>().is(1)))) {
      return std::nullopt;
    }
    const auto with_dim = [](View view, size_t dim) {
      view.spec.shape.insert(view.spec.shape.begin() + dim, 1);
      view.spec.strides.insert(view.spec.strides.begin() + dim, 0);
      return view;
    };
    const SymInt terms = a.spec.shape.back();
    const bool has_vector =
        spec_.shape.back().word() == 1 || spec_.shape[spec_.dim() - 2].word() == 1;
    View result;
    if (terms.word() == 1) {
      result = to_.emit_map("aten::mul.Tensor", {a, b}, {}, spec_, name_);
    } else if (has_vector && !terms.is_symbolic() && is_static(spec_) &&
               hinted_count(spec_.shape) * terms.word() <= fusible_product) {
      const auto last = static_cast<size_t>(spec_.dim() - 1);
      a = with_dim(a, last);
      b = with_dim({b.buffer, transposed(b.spec, last - 1, last)}, last - 1);
      result = to_.program.add_temporary(spec_);
      const View sums = with_dim(result, last + 1);
      Shape shape = sums.spec.shape;
      shape.back() = terms;
      const TensorSpec& larger = spec_.shape.back().word() == 1 ? a.spec : b.spec;
      const View products = to_.emit_map("aten::mul.Tensor", {a, b}, {},
                                         ordered_like(shape, spec_.dtype, larger), name_);
      to_.emit({"", Reduce{Combine::add, spec_.dtype}, {products}, {sums}});
    } else {
      const auto batched = [&](const View& view) {
        return view.spec.dim() == 3 ? view : with_dim(view, 0);
      };
      result = to_.program.add_temporary(spec_);
      to_.emit({name_, Product(), {batched(a), batched(b)}, {batched(result)}});
    }
    return left == 0 ? result : to_.emit_map("aten::add.Tensor", {result, tensor(0)}, {1}, spec_);
  }

  Result batch_norm() {
    if (!is_wide_float() || std::ranges::any_of(reads_, [&](const View& read) {
          return read.spec.dtype != spec_.dtype;
        })) {
      return std::nullopt;
    }
    const auto by_channel = [&](View view) {
      view.spec.shape.resize(spec_.dim() - 1, 1);
      view.spec.strides.resize(spec_.dim() - 1, 0);
      return view;
    };
    const TensorSpec channels(tensor(4).spec.shape, spec_.dtype);
    View scale = to_.emit_map("aten::add.Scalar", {tensor(4)}, {literal(6), 1}, channels);
    scale = to_.emit_map("aten::rsqrt", {scale}, {}, channels);
    scale =
        has_tensor(1) ? to_.emit_map("aten::mul.Tensor", {scale, tensor(1)}, {}, channels) : scale;
    View x =
        to_.emit_map("aten::sub.Tensor", {tensor(0), by_channel(tensor(3))}, {1}, spec_, name_);
    x = to_.emit_map("aten::mul.Tensor", {x, by_channel(scale)}, {}, spec_);
    return has_tensor(2) ? to_.emit_map("aten::add.Tensor", {x, by_channel(tensor(2))}, {1}, spec_)
                         : x;
  }

  Lowering& to_;
  const OpCall& call_;
  const std::vector<View>& reads_;
  const TensorSpec& spec_;
  const std::string& name_;
};

}  // namespace

std::optional<View> Lowering::lower_primitive(const OpCall& call, const std::vector<View>& reads,
                                              const TensorSpec& spec, const std::string& name) {
  return Primitive(*this, call, reads, spec, name).lower();
}

}  // namespace strata::planning

#include "functionalize/alias_group.h"

#include <strata/autograd/detail/backward_walk.h>
#include <strata/autograd/detail/effect_recorder.h>
#include <strata/autograd/detail/slots.h>
#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/element_parts.h>
#include <strata/core/detail/fake_storage.h>
#include <strata/core/detail/unexpanded.h>
#include <strata/core/shape_env.h>
#include <strata/dispatch/mode.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/views.h>

namespace strata {
namespace {

/// Whether no mode or transform beneath sees the calls that are made now.
bool is_unobserved() { return detail::thread_state.keys.modes.empty(); }

bool is_empty(const TensorSpec& spec) { return is_known(spec.numel() == 0); }

/// One past the last element, without the allowance that `extent` makes for being empty.
SymInt end_of(const TensorSpec& spec) {
  return spec.is_dense() ? spec.offset + spec.numel() : sym_max(spec.extent(), spec.offset);
}

/// Where `spec` lies, counted in elements of `dtype`.
TensorSpec counted_in(DType dtype, const TensorSpec& spec) {
  return spec.dtype == dtype ? spec : detail::covering_vector(spec, dtype);
}

bool fills(const TensorSpec& view, const TensorSpec& window) {
  return identical(view, window) ||
         (view.dtype == window.dtype && is_known(view.offset == window.offset) &&
          is_known(view.numel() == window.numel()) && view.is_dense());
}

/// Whether each element of `tensor` lies where it does in `view`, counting from the first.
bool is_laid_out_as(const Tensor& tensor, const TensorSpec& view) {
  for (int64_t d = 0; d < view.dim(); ++d) {
    if (!is_known((tensor.sym_strides()[d] == view.strides[d]) | (view.shape[d] == 1))) {
      return false;
    }
  }
  return true;
}

/// The bounds of a window over many free offsets would nest too deeply for anything to be proved of
/// them. A trace then holds for the distances between its examples.
void pin_distances(std::span<const Tensor> sources) {
  constexpr size_t most_free_offsets = 64;
  if (sources.size() <= most_free_offsets || !is_symbol(sources[0].sym_storage_offset())) {
    return;
  }
  for (const Tensor& source : sources) {
    const SymInt offset = source.sym_storage_offset();
    if (const SymInt distance = offset - sources[0].sym_storage_offset();
        is_symbol(offset) && example_of(distance)) {
      (void)distance.guard();
    }
  }
}

}  // namespace

bool lies_within(const TensorSpec& inner, const TensorSpec& dense_outer) {
  if (inner.dtype != dense_outer.dtype) {
    return is_empty(inner) || lies_within(counted_in(dense_outer.dtype, inner), dense_outer);
  }
  return identical(inner, dense_outer) || is_empty(inner) ||
         guard_or_false((inner.offset >= dense_outer.offset) &
                        (end_of(inner) <= end_of(dense_outer)));
}

Tensor view_as_geometry(const Tensor& tensor, const TensorSpec& view) {
  return identical(tensor.spec(), view) ? tensor : detail::Region(tensor.spec(), view).read(tensor);
}

Tensor at_true_offset(const Tensor& value, const TensorSpec& spec) {
  if (identical(value.spec(), spec) || spec.may_self_overlap()) {
    return value;
  }
  const Tensor memory = new_zeros(value, {spec.extent()});
  return view_as_geometry(as_strided_scatter(memory, value, spec.shape, spec.strides, spec.offset),
                          spec);
}

AliasGroup::AliasGroup(const Tensor& first, bool is_outside, bool removes_views)
    : is_outside_(is_outside),
      removes_views_(removes_views),
      placeholder_(Storage::placeholder(first.storage().sym_bytes(), first.device())) {
  sources_.push_back(first);
}

void AliasGroup::adopt(const Tensor& outside) {
  placeholder_.grow(outside.storage().sym_bytes());
  has_tracked_source_ = has_tracked_source_ || detail::tracks_grad(outside);
  const auto stands_for_it = [&](const Tensor& source) {
    return identical(source.spec(), outside.spec()) &&
           (detail::tracks_grad(source) || !detail::tracks_grad(outside));
  };
  const int64_t offset = outside.sym_storage_offset().word();
  const auto [first, last] = source_places_.equal_range(offset);
  if (!stands_for_it(sources_[0]) && std::none_of(first, last, [&](const auto& at) {
        return stands_for_it(sources_[at.second]);
      })) {
    sources_.push_back(outside);
    source_places_.emplace(offset, sources_.size() - 1);
    has_new_source_ = true;
  }
}

bool AliasGroup::may_reuse_contents() const { return !is_unwritten() && is_unobserved(); }

bool AliasGroup::links_sources() const {
  return !is_unobserved() || has_source_requiring_grad() || !sources_[0].has_data();
}

Tensor AliasGroup::read_from(const Tensor& tensor, const TensorSpec& whole,
                             const TensorSpec& view) const {
  if (identical(whole, view)) {
    return tensor;
  }
  const detail::Region region(whole, view);
  return removes_views_ ? region.read_copy(tensor) : region.read(tensor);
}

Tensor AliasGroup::scatter_into(const Tensor& tensor, bool is_borrowed, const TensorSpec& whole,
                                const TensorSpec& view, const Tensor& elements) const {
  detail::Region region(whole, view);
  if (removes_views_ && region.writes_through_views()) {
    region = detail::Region::by_strides(whole, view);
  }
  if (autograd::may_update_in_place(tensor, elements) &&
      identical(elements.sym_sizes(), view.shape) && !view.may_self_overlap()) {
    if (const Tensor part = region.read(tensor); part.shares_storage(tensor)) {
      copy_(part, elements);
      return tensor;
    }
  }
  if (!region.is_box() && is_borrowed && tensor.sym_storage_offset().word() != 0) {
    // Or the scatter would copy all of the storage that lies before it.
    return region.write(clone(tensor), elements);
  }
  return region.write(tensor, elements);
}

Tensor AliasGroup::read(const TensorSpec& view, const ViewBase& base) {
  if (is_unwritten()) {
    const Tensor& source = is_outside_ ? base.origin : sources_[0];
    return read_from(source, source.spec(), view);
  }
  cover(base.spec);
  return read_from(contents_, window_, view);
}

void AliasGroup::cover(const TensorSpec& needed) {
  if ((has_new_source_ && links_sources()) || !lies_within(needed, window_)) {
    widen(needed);
  }
}

void AliasGroup::widen(const TensorSpec& needed) {
  pin_distances(sources_);
  const DType dtype = is_unwritten() ? sources_[0].dtype() : window_.dtype;
  const TensorSpec first = counted_in(dtype, needed);
  SymInt begin = first.offset;
  SymInt end = end_of(first);
  const auto include = [&](const TensorSpec& given) {
    if (!is_empty(given)) {
      const TensorSpec spec = counted_in(dtype, given);
      const bool is_first = is_known(begin == end);
      end = is_first ? end_of(spec) : sym_max(end, end_of(spec));
      begin = is_first ? spec.offset : sym_min(begin, spec.offset);
    }
  };
  for (const Tensor& source : sources_) {
    include(source.spec());
  }
  if (!is_unwritten()) {
    include(window_);
  }
  const bool links = sources_.empty() || links_sources();
  if (!links && !is_unwritten()) {
    // Sources may go on turning up one at a time, so the window at least doubles.
    const SymInt room = sources_[0].storage().sym_bytes() / element_size(dtype);
    begin = sym_max(begin - window_.numel(), 0);
    end = sym_max(end, sym_min(end + window_.numel(), room));
  }
  const TensorSpec flat({end - begin}, {1}, dtype, begin);

  Tensor contents = sources_.empty() ? new_zeros(contents_, flat.shape)
                                     : read_from(sources_[0], sources_[0].spec(), flat);
  bool is_borrowed = is_outside_;
  const auto put = [&](const Tensor& elements, const TensorSpec& view) {
    contents = scatter_into(contents, std::exchange(is_borrowed, false), flat, view, elements);
  };
  // The other sources' elements are there already, but their gradients need a way back to them.
  for (size_t i = 1; links && i < sources_.size(); ++i) {
    const Tensor& source = sources_[i];
    if (to_real(source.dtype()) != to_real(dtype) && detail::tracks_grad(source)) {
      throw TypeError(
          "a {} tensor that requires grad shares a written storage with a {} one, which "
          "functionalize cannot follow; clone() one of them",
          source.dtype(), dtype);
    }
    if (autograd::has_gradient_dtype(dtype) && to_real(source.dtype()) == to_real(dtype) &&
        !source.spec().may_self_overlap()) {
      put(source, source.spec());
    }
  }
  if (sources_.empty()) {
    put(contents_, window_);
  }
  for (const Target& target : targets_) {
    put(read_from(contents_, window_, target.base.spec), target.base.spec);
  }
  contents_ = std::move(contents);
  window_ = flat;
  is_borrowed_ = is_borrowed;
  has_new_source_ = false;
}

void AliasGroup::make_private() {
  if (std::exchange(is_borrowed_, false)) {
    contents_ = clone(contents_);
    ++generation_;
  }
}

void AliasGroup::prepare_write(const ViewBase& base, bool may_save) {
  if (may_save && is_outside_ && is_unwritten()) {
    ++generation_;  // The values read so far are the outside tensors, or views of them.
  }
  if (!is_unwritten()) {
    cover(base.spec);
  } else if (sources_.size() == 1 && sources_[0].spec().is_dense() &&
             lies_within(base.spec, sources_[0].spec())) {
    contents_ = sources_[0];
    window_ = contents_.spec();
    is_borrowed_ = is_outside_;
  } else {
    widen(base.spec);
  }
  if (!is_outside_) {
    sources_.clear();
  }
  if (may_save) {
    make_private();
  }
}

void AliasGroup::write(const TensorSpec& view, const ViewBase& base, Tensor elements,
                       bool recorded) {
  if (const TensorSpec part = detail::unexpanded(view); !identical(part, view)) {
    TensorSpec once = elements.spec();
    once.shape = part.shape;
    write(part, base, read_from(elements, elements.spec(), once), recorded);
    return;
  }
  // A graph may be differentiated by inputs whose examples did not require grad.
  const bool is_traced = autograd::has_gradient_dtype(view.dtype) && is_grad_enabled() &&
                         current_mode(Key::proxy) != nullptr;
  if (!recorded && (is_traced || detail::tracks_grad(contents_))) {
    static const Op with_elements = get_op("strata::with_elements");
    elements = with_elements.call({read(view, base), elements})[0].as<Tensor>();
  } else if (!recorded && detail::tracks_grad(elements)) {
    elements = detach(elements);
  }
  for (const std::weak_ptr<Reader>& each : std::exchange(readers_, {})) {
    if (const std::shared_ptr<Reader> reader = each.lock()) {
      reader->drop_value();
    }
  }
  if (fills(view, window_)) {
    const bool fits = elements.dtype() == view.dtype && is_laid_out_as(elements, view);
    contents_ = fits ? std::move(elements) : copy(read(view, base), elements);
    window_ = view;
  } else {
    contents_ = scatter_into(contents_, is_borrowed_, window_, view, elements);
  }
  is_borrowed_ = false;
  ++generation_;
  if (is_outside_) {
    add_target(base.spec.may_self_overlap() ? ViewBase{view, base.origin} : base, recorded);
  }
}

void AliasGroup::add_target(const ViewBase& base, bool recorded) {
  for (auto [at, last] = target_places_.equal_range(base.spec.offset.word()); at != last; ++at) {
    if (Target& target = targets_[at->second]; identical(target.base.spec, base.spec)) {
      if (recorded && !target.is_recorded) {
        target = {base, true};
      }
      return;
    }
  }
  targets_.push_back({base, recorded});
  target_places_.emplace(base.spec.offset.word(), targets_.size() - 1);
  if (detail::EffectRecorder* const recorder = detail::EffectRecorder::current()) {
    recorder->note_deferred_write(base.origin);
  }
  if (FakeStorage* const fake = as_fake(base.origin.storage())) {
    fake->has_fixed_aliases = true;
  }
}

void AliasGroup::write_back() {
  // All are read first, since reading may still look at the outside tensors.
  std::vector<Tensor> elements;
  elements.reserve(targets_.size());
  for (const Target& target : targets_) {
    elements.push_back(read(target.base.spec, target.base));
  }
  for (size_t i = 0; i < targets_.size(); ++i) {
    const auto& [base, is_recorded] = targets_[i];
    const GradScope grad_mode(is_recorded);
    copy_(view_as_geometry(base.origin, base.spec), elements[i]);
  }
}

}  // namespace strata

#include "functionalize/alias_group.h"

#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/unexpanded.h>
#include <strata/dispatch/mode.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/views.h>

#include "fake/fake_storage.h"

namespace strata {
namespace {

bool is_empty(const TensorSpec& spec) { return is_known(spec.numel() == 0); }

/// One past the last element, without the allowance that `extent` makes for being empty.
SymInt end_of(const TensorSpec& spec) {
  return spec.is_dense() ? spec.offset + spec.numel() : sym_max(spec.extent(), spec.offset);
}

bool fills(const TensorSpec& view, const TensorSpec& region) {
  return identical(view, region) || (is_known(view.offset == region.offset) &&
                                     is_known(view.numel() == region.numel()) && view.is_dense());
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

Tensor scatter(const Tensor& into, const Tensor& elements, const TensorSpec& view) {
  return as_strided_scatter(into, elements, view.shape, view.strides, view.offset);
}

TensorSpec moved(TensorSpec spec, SymInt by) {
  spec.offset = is_empty(spec) ? 0 : spec.offset + by;
  return spec;
}

}  // namespace

bool lies_within(const TensorSpec& inner, const TensorSpec& dense_outer) {
  return identical(inner, dense_outer) || is_empty(inner) ||
         guard_or_false((inner.offset >= dense_outer.offset) &
                        (end_of(inner) <= end_of(dense_outer)));
}

Tensor view_as_geometry(const Tensor& tensor, const TensorSpec& view) {
  return identical(tensor.spec(), view) ? tensor
                                        : as_strided(tensor, view.shape, view.strides, view.offset);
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
  if (outside.dtype() != sources_[0].dtype()) {
    throw TypeError("a {} and a {} tensor share one storage, which functionalize cannot follow",
                    sources_[0].dtype(), outside.dtype());
  }
  if (std::ranges::none_of(sources_, [&](const Tensor& source) {
        return identical(source.spec(), outside.spec()) &&
               (source.requires_grad() || !outside.requires_grad());
      })) {
    sources_.push_back(outside);
    has_new_source_ = true;
  }
}

Tensor AliasGroup::look(const Tensor& tensor, const TensorSpec& view) const {
  if (!removes_views_ || identical(tensor.spec(), view)) {
    return view_as_geometry(tensor, view);
  }
  static const Op strided_copy = get_op("strata::strided_copy");
  return strided_copy.call({tensor, view.shape, view.strides, view.offset})[0].as<Tensor>();
}

TensorSpec AliasGroup::within_contents(const TensorSpec& view) const {
  return moved(view, contents_.sym_storage_offset() - region_.offset);
}

Tensor AliasGroup::read(const TensorSpec& view, const Anchor& anchor) {
  if (is_pristine()) {
    return look(is_outside_ ? anchor.origin : sources_[0], view);
  }
  cover(anchor.spec);
  return identical(view, region_) ? contents_ : look(contents_, within_contents(view));
}

void AliasGroup::cover(const TensorSpec& needed) {
  if (has_new_source_ || !lies_within(needed, region_)) {
    widen(needed);
  }
}

void AliasGroup::widen(const TensorSpec& needed) {
  SymInt begin = needed.offset;
  SymInt end = end_of(needed);
  const auto include = [&](const TensorSpec& spec) {
    if (!is_empty(spec)) {
      const bool is_first = is_known(begin == end);
      end = is_first ? end_of(spec) : sym_max(end, end_of(spec));
      begin = is_first ? spec.offset : sym_min(begin, spec.offset);
    }
  };
  for (const Tensor& source : sources_) {
    include(source.spec());
  }
  if (!is_pristine()) {
    include(region_);
  }
  const TensorSpec flat({end - begin}, {1}, needed.dtype, begin);

  Tensor contents = sources_.empty() ? new_zeros(contents_, flat.shape) : look(sources_[0], flat);
  bool is_borrowed = is_outside_;
  const auto put = [&](const Tensor& elements, const TensorSpec& view) {
    // A copy first, so that offsets count from its start and not from that of a large storage.
    contents = std::exchange(is_borrowed, false) ? clone(contents) : contents;
    contents = scatter(contents, elements, moved(view, contents.sym_storage_offset() - begin));
  };
  // The other sources' elements are there already, but their gradients need a way back to them.
  for (size_t i = 1; i < sources_.size(); ++i) {
    if (is_floating(flat.dtype) && !sources_[i].spec().may_self_overlap()) {
      put(sources_[i], sources_[i].spec());
    }
  }
  if (sources_.empty()) {
    put(contents_, region_);
  }
  for (const Target& target : targets_) {
    put(look(contents_, within_contents(target.anchor.spec)), target.anchor.spec);
  }
  contents_ = std::move(contents);
  region_ = flat;
  is_borrowed_ = is_borrowed;
  has_new_source_ = false;
}

void AliasGroup::make_private() {
  if (std::exchange(is_borrowed_, false)) {
    contents_ = clone(contents_);
    ++generation_;
  }
}

void AliasGroup::prepare_write(const Anchor& anchor, bool may_save) {
  if (may_save && is_outside_ && is_pristine()) {
    ++generation_;  // The values read so far are the outside tensors, or views of them.
  }
  if (!is_pristine()) {
    cover(anchor.spec);
  } else if (sources_.size() == 1 && sources_[0].spec().is_dense() &&
             lies_within(anchor.spec, sources_[0].spec())) {
    contents_ = sources_[0];
    region_ = contents_.spec();
    is_borrowed_ = is_outside_;
  } else {
    widen(anchor.spec);
  }
  if (!is_outside_) {
    sources_.clear();
  }
  if (may_save) {
    make_private();
  }
}

void AliasGroup::write(const TensorSpec& view, const Anchor& anchor, Tensor elements,
                       bool recorded) {
  if (const TensorSpec part = detail::unexpanded(view); !identical(part, view)) {
    TensorSpec once = elements.spec();
    once.shape = part.shape;
    write(part, anchor, look(elements, once), recorded);
    return;
  }
  // A graph may be differentiated by inputs whose examples did not require grad.
  const bool is_traced =
      is_floating(view.dtype) && is_grad_enabled() && current_mode(Key::proxy) != nullptr;
  if (!recorded && (is_traced || contents_.requires_grad())) {
    static const Op with_elements = get_op("strata::with_elements");
    elements = with_elements.call({read(view, anchor), elements})[0].as<Tensor>();
  } else if (!recorded && elements.requires_grad()) {
    elements = detach(elements);
  }
  if (fills(view, region_)) {
    const bool fits = elements.dtype() == view.dtype && is_laid_out_as(elements, view);
    contents_ = fits ? std::move(elements) : copy(read(view, anchor), elements);
    region_ = view;
    is_borrowed_ = false;
  } else {
    if (contents_.sym_storage_offset().word() != 0) {
      make_private();  // Or the scatter would copy all of the storage that lies before it.
    }
    contents_ = scatter(contents_, elements, within_contents(view));
    is_borrowed_ = false;
  }
  ++generation_;
  if (is_outside_) {
    add_target(anchor.spec.may_self_overlap() ? Anchor{view, anchor.origin} : anchor, recorded);
  }
}

void AliasGroup::add_target(const Anchor& anchor, bool recorded) {
  for (Target& target : targets_) {
    if (identical(target.anchor.spec, anchor.spec)) {
      if (recorded && !target.is_recorded) {
        target = {anchor, true};
      }
      return;
    }
  }
  targets_.push_back({anchor, recorded});
  if (FakeStorage* const fake = as_fake(anchor.origin.storage())) {
    fake->has_fixed_aliases = true;
  }
}

void AliasGroup::write_back() {
  // All are read first, since reading may still look at the outside tensors.
  std::vector<Tensor> elements;
  elements.reserve(targets_.size());
  for (const Target& target : targets_) {
    elements.push_back(read(target.anchor.spec, target.anchor));
  }
  for (size_t i = 0; i < targets_.size(); ++i) {
    const auto& [anchor, is_recorded] = targets_[i];
    const GradScope grad_mode(is_recorded);
    copy_(view_as_geometry(anchor.origin, anchor.spec), elements[i]);
  }
}

}  // namespace strata

#pragma once

#include <strata/autograd/detail/region.h>
#include <strata/core/tensor.h>

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

namespace strata {

/// A tensor that others are ordinary views of, and so lie within. Asking where it lies, rather than
/// where each of them does, keeps comparisons of symbolic sizes trivial.
struct ViewBase {
  TensorSpec spec;
  /// The tensor from outside the level that it derives from. Undefined for memory made inside.
  Tensor origin;
};

/// One storage as a functionalized program sees it. Its contents are an ordinary tensor: a write to
/// a view makes a new one in which that `Region` is replaced, and a read takes the region of the
/// latest. Going by geometry alone, it is right for any view and any overlap, with no rule for
/// either. Where nobody can tell, the new contents reuse the memory of the old.
class AliasGroup final : public Attachment {
 public:
  /// Holds a value that was read from the group, and that the next write puts out of date.
  class Reader {
   public:
    virtual void drop_value() = 0;

   protected:
    ~Reader() = default;
  };

  /// `first` is the result that made the storage, or the first tensor from outside to be seen in
  /// it.
  AliasGroup(const Tensor& first, bool is_outside, bool removes_views);

  /// Adds another tensor from outside that lies in this storage.
  void adopt(const Tensor& outside);

  /// The storage of the wrappers, which has no data but tells which of them alias.
  [[nodiscard]] const Storage& placeholder() const { return placeholder_; }

  [[nodiscard]] bool removes_views() const { return removes_views_; }

  /// Rises whenever values read earlier go out of date.
  [[nodiscard]] uint64_t generation() const { return generation_; }

  /// Whether the contents are still those of the real storage, in which geometries are the true
  /// ones.
  [[nodiscard]] bool is_unwritten() const { return !contents_.defined(); }

  /// Whether a read through `base` would require grad.
  [[nodiscard]] bool requires_grad(const ViewBase& base) const {
    if (!is_unwritten()) {
      return contents_.requires_grad();
    }
    return (is_outside_ ? base.origin : sources_[0]).requires_grad();
  }

  [[nodiscard]] bool has_source_requiring_grad() const {
    return has_tracked_source_ || (!sources_.empty() && detail::tracks_grad(sources_[0]));
  }

  /// Whether the next write might reuse the contents, if their readers let go of them.
  [[nodiscard]] bool may_reuse_contents() const;
  void add_reader(std::weak_ptr<Reader> reader) { readers_.push_back(std::move(reader)); }

  /// The tensors from which reads are made. One may be undefined.
  [[nodiscard]] std::vector<Tensor> held() const {
    std::vector<Tensor> all(sources_.begin(), sources_.end());
    all.push_back(contents_);
    return all;
  }

  /// A tensor with the elements and the strides of `view`.
  [[nodiscard]] Tensor read(const TensorSpec& view, const ViewBase& base);

  /// Call before reading the arguments of a write. If the tape `may_save` them, they must not be
  /// the outside tensors themselves, which `write_back` will overwrite.
  void prepare_write(const ViewBase& base, bool may_save);

  /// If the write is not `recorded`, gradients pass by it as they would in eager execution.
  void write(const TensorSpec& view, const ViewBase& base, Tensor elements, bool recorded);

  /// Copies what was written into the outside tensors.
  void write_back();

 private:
  struct Target {
    ViewBase base;
    bool is_recorded;
  };

  /// The elements at `view`, of a tensor that holds those at `whole`.
  [[nodiscard]] Tensor read_from(const Tensor& tensor, const TensorSpec& whole,
                                 const TensorSpec& view) const;
  /// `tensor`, which holds the elements at `whole`, with `elements` at `view`. It `is_borrowed` if
  /// it lies in the storage of an outside tensor.
  [[nodiscard]] Tensor scatter_into(const Tensor& tensor, bool is_borrowed, const TensorSpec& whole,
                                    const TensorSpec& view, const Tensor& elements) const;
  /// Whether each source must be written into the contents, for its gradient to find a way back.
  [[nodiscard]] bool links_sources() const;
  void cover(const TensorSpec& needed);
  void widen(const TensorSpec& needed);
  void make_private();
  void add_target(const ViewBase& base, bool recorded);

  bool is_outside_;
  bool removes_views_;
  /// Whether `contents_` is, or is a view of, an outside tensor.
  bool is_borrowed_ = false;
  bool has_new_source_ = false;
  /// Whether one that was adopted after the first required grad.
  bool has_tracked_source_ = false;
  uint64_t generation_ = 0;
  Storage placeholder_;
  /// The real tensors in the storage. One made inside is dropped at the first write.
  SmallVector<Tensor, 1> sources_;
  /// Undefined until the first write. It holds the dense `window_` of the storage, with its
  /// strides.
  Tensor contents_;
  TensorSpec window_;
  std::vector<Target> targets_;
  /// Positions in `sources_` and in `targets_`, by offset. The first source is left out.
  std::unordered_multimap<int64_t, size_t> source_places_;
  std::unordered_multimap<int64_t, size_t> target_places_;
  std::vector<std::weak_ptr<Reader>> readers_;
};

[[nodiscard]] bool lies_within(const TensorSpec& inner, const TensorSpec& dense_outer);

/// The view of `tensor` with the geometry of `view`, or `tensor` itself if it has that already.
[[nodiscard]] Tensor view_as_geometry(const Tensor& tensor, const TensorSpec& view);

/// The elements of `value` with the geometry of `spec`, offset included, in a storage that may be
/// new.
[[nodiscard]] Tensor at_true_offset(const Tensor& value, const TensorSpec& spec);

}  // namespace strata

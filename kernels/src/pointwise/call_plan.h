#pragma once

#include <strata/ops/pointwise_form.h>

#include <array>
#include <optional>
#include <string>

#include "cpu/elementwise.h"
#include "pointwise/kernel.h"
#include "pointwise/loop_program.h"

namespace strata::cpu {

/// One form of an operator, with its loop.
struct PointwiseKernel {
  PointwiseForm form;
  BlockFunction loop;
  Throws throws;
};

/// All that follows from a pointwise call's dtypes, sizes and strides: that it is valid, the spec
/// of its result, and its loop program. Working that out costs several times what a small call
/// does, so a plan is kept for the next call that `matches`.
///
/// The templates take a call's arguments as C++ values or as `Value`s.
class CallPlan {
 public:
  enum class Output : uint8_t {
    /// A new tensor with the spec of the argument `target()`.
    like_argument,
    /// A new tensor with the spec `result()`.
    allocated,
    /// The argument `target()`.
    destination,
    /// As `allocated`, and then copied to the argument `target()`.
    copied,
  };

  /// Becomes the plan of this call. If that throws, it matches no call.
  void assign(const PointwiseKernel& kernel, Arguments args);

  /// Is the same for calls that one plan matches. Its high bits are the best mixed.
  template <class... Args>
  [[nodiscard]] static uint64_t hash(const PointwiseKernel& kernel, const Args&... args) {
    auto mixed = static_cast<uint64_t>(reinterpret_cast<uintptr_t>(&kernel));
    ((mixed = mix(mixed, args)), ...);
    return mixed;
  }

  /// Whether it is the plan of this call, but for the values of its numbers.
  template <class... Args>
  [[nodiscard]] bool matches(const PointwiseKernel& kernel, const Args&... args) const {
    if (kernel_ != &kernel) {
      return false;
    }
    const int64_t* key = key_.data();
    return (read_key(key, args) && ...);
  }

  /// Whether a call that it matches also has its numbers.
  template <class... Args>
  [[nodiscard]] bool has_numbers(const Args&... args) const {
    const int64_t* word = number_words_.data();
    return (is_number_word(*word++, args) && ...);
  }

  /// Checks the numbers of a call that it matches, and makes them its own.
  void update_numbers(Arguments args);

  /// Where the loop finds argument `index`.
  [[nodiscard]] static std::byte* address(size_t /*index*/, const Tensor& tensor) {
    return tensor.borrowed_raw_data();
  }
  [[nodiscard]] std::byte* address(size_t index, const Scalar& /*number*/) const {
    return numbers_[index].address();
  }
  [[nodiscard]] static std::byte* address(size_t /*index*/, const std::string& /*option*/) {
    return nullptr;
  }
  [[nodiscard]] std::byte* address(size_t index, const Value& value) const {
    if (value.is_tensor()) {
      return address(index, value.as<Tensor>());
    }
    return value.is_number() ? numbers_[index].address() : nullptr;
  }

  /// Whether writing the destination, which starts at `out`, could change elements of the tensor
  /// argument `index` before they are read.
  [[nodiscard]] bool is_clobbered(size_t index, const std::byte* data, const std::byte* out) const {
    return data == out ? !is_in_step_[index]
                       : ranges_overlap(out, spans_[target_], data, spans_[index]);
  }

  [[nodiscard]] Output output() const { return output_; }
  [[nodiscard]] size_t target() const { return target_; }
  [[nodiscard]] const TensorSpec& result() const { return result_; }
  /// Its operands are the output, and then the inputs.
  [[nodiscard]] const LoopProgram& program() const { return *program_; }

 private:
  static constexpr size_t max_arguments = max_inputs + 1;

  // A key has one header for each argument. A tensor's is followed by each size and its stride.
  static constexpr int64_t none_header = -1;
  static constexpr int64_t string_header = -2;
  static int64_t header(const Scalar& number) {
    return -3 - static_cast<int64_t>(number.kind()) - (number.is_symbolic() ? 4 : 0);
  }
  static int64_t header(const TensorSpec& spec) {
    return static_cast<int64_t>(spec.dtype) | (static_cast<int64_t>(spec.is_number) << 8) |
           (spec.dim() << 16);
  }

  template <class T>
  static uint64_t mix(uint64_t mixed, const T& argument) {
    if constexpr (std::is_same_v<T, Tensor>) {
      const detail::TensorImpl& impl = argument.impl();
      const auto facts = static_cast<uint64_t>(header(impl.spec)) << 24;
      return (mixed + facts + static_cast<uint64_t>(impl.numel.word())) * 0x9E3779B97F4A7C15;
    } else if constexpr (std::is_same_v<T, Value>) {
      return argument.is_tensor() ? mix(mixed, argument.template as<Tensor>()) : mixed;
    } else {
      return mixed;
    }
  }

  // Each says whether the key goes on with this argument, and steps past that.
  static bool read_key(const int64_t*& key, const Tensor& tensor) {
    const TensorSpec& spec = tensor.spec();
    if (*key++ != header(spec)) {
      return false;
    }
    for (size_t d = 0; d != spec.shape.size(); ++d, key += 2) {
      if (key[0] != spec.shape[d].word() || key[1] != spec.strides[d].word()) {
        return false;
      }
    }
    return true;
  }
  static bool read_key(const int64_t*& key, const Scalar& number) {
    return *key++ == header(number);
  }
  bool read_key(const int64_t*& key, const std::string& option) const {
    return *key++ == string_header && option == option_;
  }
  bool read_key(const int64_t*& key, const Value& value) const {
    if (value.is_tensor()) {
      return read_key(key, value.as<Tensor>());
    }
    if (value.is_number()) {
      return read_key(key, value.as<Scalar>());
    }
    return value.is_none() ? *key++ == none_header : read_key(key, value.as<std::string>());
  }

  template <class T>
  static bool is_number_word(int64_t word, const T& argument) {
    if constexpr (std::is_same_v<T, Scalar>) {
      // The word of an expression may have named another one when the plan was made.
      return argument.word() == word && !argument.is_symbolic();
    } else if constexpr (std::is_same_v<T, Value>) {
      return !argument.is_number() || is_number_word(word, argument.template as<Scalar>());
    } else {
      return true;
    }
  }

  void write_key(Arguments args);
  void choose_output(const PointwiseKernel& kernel, Arguments args);
  void store_numbers(const PointwiseForm& form, Arguments args);

  const PointwiseKernel* kernel_ = nullptr;
  Output output_ = Output::allocated;
  DType working_dtype_ = default_dtype;
  /// For each argument: whether it `has_matching_strides` with the destination, and its bytes.
  std::array<bool, max_arguments> is_in_step_{};
  std::array<int64_t, max_arguments> spans_{};
  size_t target_ = 0;
  std::array<int64_t, max_arguments> number_words_{};
  std::array<LoopConstant, max_arguments> numbers_;
  SmallVector<int64_t, max_arguments * (1 + (2 * 6))> key_;
  std::optional<LoopProgram> program_;
  TensorSpec result_;
  std::string option_;
};

/// One thread's plans of its latest few hundred kinds of call.
class CallPlanCache {
 public:
  /// The calling thread's plan of this call, or null.
  template <class... Args>
  [[nodiscard]] static CallPlan* find(uint64_t hash, const PointwiseKernel& kernel,
                                      const Args&... args) {
    if (current_ == nullptr) [[unlikely]] {
      return nullptr;
    }
    for (CallPlan* const plan : current_->set_of(hash)) {
      if (plan == nullptr || plan->matches(kernel, args...)) [[likely]] {
        return plan;
      }
    }
    return nullptr;
  }

  /// A plan to `assign` such a call to, which may be an old one. Null if the thread is ending or
  /// has no memory for a cache.
  [[nodiscard]] static CallPlan* make_room(uint64_t hash);

  CallPlanCache();
  ~CallPlanCache();
  CallPlanCache(const CallPlanCache&) = delete;
  CallPlanCache& operator=(const CallPlanCache&) = delete;

 private:
  static constexpr int set_bits = 6;
  static constexpr size_t ways = 4;
  /// The newest comes first.
  using Set = std::array<CallPlan*, ways>;

  Set& set_of(uint64_t hash) { return sets_[hash >> (64 - set_bits)]; }

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local CallPlanCache* current_ =
      nullptr;

  std::array<Set, size_t{1} << set_bits> sets_{};
  size_t used_ = 0;
  /// Filled from the start, so that a thread touches only the pages that it needs.
  alignas(CallPlan) std::array<std::byte, (ways << set_bits) * sizeof(CallPlan)> plans_;
};

}  // namespace strata::cpu

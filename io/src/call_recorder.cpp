#include <strata/io/call_recorder.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <system_error>

#include "snapshot.h"

namespace strata {
namespace {

bool is_readable(const Value& value) {
  if (std::ranges::any_of(detail::numbers_in(value), &Scalar::is_symbolic)) {
    return false;
  }
  return std::ranges::all_of(
      value.tensors(), [](const Tensor& tensor) { return !tensor.defined() || tensor.has_data(); });
}

constexpr std::string_view unreadable = "a value is fake or symbolic";

bool may_overlap(const Tensor& a, const Tensor& b) {
  const auto begins_before_end = [](const Tensor& x, const Tensor& y) {
    return x.storage_offset() * element_size(x.dtype()) <
           y.spec().extent().guard() * element_size(y.dtype());
  };
  return a.shares_storage(b) && begins_before_end(a, b) && begins_before_end(b, a);
}

/// The format's word for an error, if it is the operator's verdict on its arguments.
std::optional<std::string> error_class(const std::exception& error) {
  if (dynamic_cast<const IndexError*>(&error) != nullptr) {
    return "index";
  }
  if (dynamic_cast<const TypeError*>(&error) != nullptr) {
    return "type";
  }
  if (dynamic_cast<const ValueError*>(&error) != nullptr ||
      dynamic_cast<const ShapeError*>(&error) != nullptr) {
    return "value";
  }
  return std::nullopt;
}

/// One call on its way into the file.
class Capture {
 public:
  Capture(const Op& op, Arguments args, const CallRecorderOptions& options)
      : op_(op), schema_(op.schema()), args_(args), options_(options) {}

  /// Why a replay on copies of the arguments would not be this call, if it would not.
  [[nodiscard]] std::optional<std::string> obstacle() const {
    if (!std::ranges::all_of(args_, is_readable)) {
      return std::string(unreadable);
    }
    for (size_t i = 0; i < args_.size(); ++i) {
      const Parameter& parameter = schema_.arguments[i];
      if (args_[i].kind() == Value::Kind::callable) {
        return fmt::format("argument '{}' is a function", parameter.name);
      }
      if (args_[i].kind() == Value::Kind::generator &&
          !(parameter.type.is_optional && op_.has_tag(Tag::random))) {
        return fmt::format("argument '{}' is a generator", parameter.name);
      }
      for (const Tensor& tensor : args_[i].tensors()) {
        if (tensor.defined() && parameter.is_written() && overlaps_another(tensor)) {
          return fmt::format("argument '{}' is written, and may overlap another", parameter.name);
        }
        if (tensor.defined() && is_packed(tensor) &&
            ((i == 0 && op_.has_tag(Tag::addresses_storage)) ||
             (parameter.is_written() && tensor.spec().may_self_overlap()))) {
          return fmt::format("the storage of argument '{}' matters, and is too large",
                             parameter.name);
        }
      }
    }
    return std::nullopt;
  }

  void take_arguments() {
    call_.op = op_.full_name();
    for (size_t i = 0; i < args_.size(); ++i) {
      bool keeps_layout = true;
      Value copy = map_tensors(args_[i], [&](const Tensor& tensor) {
        keeps_layout = keeps_layout && !is_packed(tensor);
        return is_packed(tensor) ? snapshot_packed(tensor) : snapshot_whole(tensor);
      });
      keeps_layout_.push_back(keeps_layout);
      if (copy.kind() == Value::Kind::generator) {
        copy = {};  // What it draws is not checked, so any generator will do.
      } else if (copy.kind() == Value::Kind::device) {
        copy = Device();  // Where the tensors of a recorded call are.
      }
      if (const Parameter& parameter = schema_.arguments[i]; parameter.is_keyword_only) {
        call_.kwargs.emplace_back(parameter.name, std::move(copy));
      } else {
        call_.args.push_back(std::move(copy));
      }
    }
  }

  [[nodiscard]] RecordedCall with_error(std::string error) && {
    call_.error = std::move(error);
    return std::move(call_);
  }

  [[nodiscard]] RecordedCall with_results(Arguments results) && {
    for (size_t i = 0; i < results.size(); ++i) {
      add_result(results[i], schema_.aliased_argument(i));
    }
    for (size_t i = 0; i < args_.size(); ++i) {
      const std::span<const Tensor> tensors = args_[i].tensors();
      for (size_t item = 0; item < tensors.size(); ++item) {
        if (schema_.arguments[i].is_written() && tensors[item].defined()) {
          call_.after.push_back({.argument = i, .item = item, .tensor = expected(tensors[item])});
        }
      }
    }
    call_.tolerance = options_.tolerance.value_or(call_.tolerance);
    return std::move(call_);
  }

 private:
  [[nodiscard]] bool is_packed(const Tensor& tensor) const {
    const int64_t stored = tensor.storage().bytes() / element_size(tensor.dtype());
    return stored > options_.whole_storage_elements && stored / 2 > tensor.numel();
  }

  [[nodiscard]] bool overlaps_another(const Tensor& tensor) const {
    bool found = false;
    for_each_tensor(args_, [&](const Tensor& other) {
      found = found || (&other != &tensor && may_overlap(tensor, other));
    });
    return found;
  }

  [[nodiscard]] bool is_repeatable() const {
    return !op_.has_tag(Tag::random) && !op_.has_tag(Tag::uninitialized);
  }

  /// Also loosens the tolerance to suit the tensor's dtype.
  RecordedTensor expected(const Tensor& tensor) {
    const Tolerance usual = default_tolerance(tensor.dtype());
    call_.tolerance.relative = std::max(call_.tolerance.relative, usual.relative);
    call_.tolerance.absolute = std::max(call_.tolerance.absolute, usual.absolute);
    RecordedTensor recorded;
    recorded.dtype = tensor.dtype();
    recorded.shape = tensor.sizes();
    recorded.values = is_repeatable() ? tensor : Tensor();
    return recorded;
  }

  /// In a replay no two arguments share a storage, so the one that the schema names comes first.
  [[nodiscard]] std::optional<size_t> source_of(const Tensor& result,
                                                std::optional<size_t> declared) const {
    const auto shares = [&](const Value& argument) {
      return std::ranges::any_of(argument.tensors(),
                                 [&](const Tensor& input) { return result.shares_storage(input); });
    };
    if (declared && shares(args_[*declared])) {
      return declared;
    }
    const auto found = std::ranges::find_if(args_, shares);
    return found == args_.end() ? std::nullopt : std::optional<size_t>(found - args_.begin());
  }

  void add_result(const Value& result, std::optional<size_t> declared_source) {
    if (result.is_number() && is_repeatable()) {
      call_.results.emplace_back(result.as<Scalar>());
    } else if (!result.is_tensor() && result.kind() != Value::Kind::tensor_list) {
      call_.results.emplace_back();
    }
    for (const Tensor& tensor : result.tensors()) {
      if (!tensor.defined()) {
        call_.results.emplace_back();
        continue;
      }
      RecordedTensor recorded = expected(tensor);
      recorded.alias_of = source_of(tensor, declared_source);
      if (!recorded.alias_of || keeps_layout_[*recorded.alias_of]) {
        recorded.strides = tensor.strides();
        recorded.offset = recorded.alias_of ? std::optional(tensor.storage_offset()) : std::nullopt;
      }
      call_.results.emplace_back(std::move(recorded));
    }
  }

  const Op& op_;
  const Schema& schema_;
  Arguments args_;
  const CallRecorderOptions& options_;
  RecordedCall call_;
  /// For each argument, whether its copy has its strides and offset, and so its views theirs.
  std::vector<bool> keeps_layout_;
};

}  // namespace

CallRecorder::CallRecorder(std::string path, const CallRecorderOptions& options)
    : path_(std::move(path)), options_(options) {
  const Tolerance tolerance = options.tolerance.value_or(Tolerance());
  for (const double bound : {tolerance.relative, tolerance.absolute}) {
    if (!std::isfinite(bound) || bound < 0) {
      throw ValueError("CallRecorder: a tolerance is {}, but must be finite and not negative",
                       bound);
    }
  }
  stream_ = std::make_unique<std::ofstream>(path_);
  check_stream();
}

CallRecorder::~CallRecorder() = default;

Values CallRecorder::handle(const Op& op, Arguments args) {
  Capture capture(op, args, options_);
  if (const auto reason = capture.obstacle()) {
    skip(op, *reason);
    return op.call(args);
  }
  capture.take_arguments();
  Values results;
  try {
    results = op.call(args);
  } catch (const std::exception& error) {
    if (auto word = error_class(error)) {
      write(std::move(capture).with_error(std::move(*word)));
    } else {
      skip(op, fmt::format("it threw: {}", error.what()));
    }
    throw;
  }
  if (std::ranges::all_of(results, is_readable)) {
    write(std::move(capture).with_results(results));
  } else {
    skip(op, unreadable);
  }
  return results;
}

void CallRecorder::skip(const Op& op, std::string_view reason) {
  skipped_.push_back(fmt::format("{}: {}", op, reason));
}

void CallRecorder::write(RecordedCall call) {
  call.id = fmt::format("call-{}", recorded_ + std::ssize(skipped_));
  *stream_ << call.to_json() << '\n' << std::flush;
  check_stream();
  ++recorded_;
}

void CallRecorder::check_stream() const {
  if (stream_->fail()) {
    throw IoError("{}: cannot be written: {}", path_, std::generic_category().message(errno));
  }
}

}  // namespace strata

#pragma once

#include <strata/core/closeness.h>
#include <strata/core/error.h>
#include <strata/dispatch/schema.h>

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#pragma GCC visibility push(default)

// Operator calls kept with their outcomes, one JSON object a line. docs/command.md gives the
// format.
namespace strata {

struct RecordedTensor {
  DType dtype = default_dtype;
  Dims shape;
  /// Undefined where the contents are random or uninitialised.
  Tensor values;
  std::optional<Dims> strides;
  std::optional<int64_t> offset;
  /// The position in the schema of the argument whose storage it shares, if there is one.
  std::optional<size_t> alias_of;
  /// It may share the storage of any argument, or of none.
  bool may_alias = false;

  // Without `values`, what is known of a result that is not unique. Each may be undefined.

  /// The absolute values of its elements.
  Tensor magnitudes = {};
  /// Its elements, in any order along the last dimension.
  Tensor unordered = {};
};

/// The first alternative stands for a result that is not checked.
using RecordedResult = std::variant<std::monostate, Scalar, RecordedTensor>;

/// What is known of one tensor among the arguments: its contents after the call, or its gradient.
struct RecordedForArgument {
  /// The position in the schema, keyword-only arguments included.
  size_t argument = 0;
  /// The position within a list of tensors.
  size_t item = 0;
  RecordedTensor tensor;
};

struct RecordedGradients {
  /// One for each result; undefined for a result that gets none.
  std::vector<Tensor> cotangents;
  std::vector<RecordedForArgument> inputs;
};

struct RecordedCall {
  /// Throws IoError, naming the field at fault.
  [[nodiscard]] static RecordedCall parse(std::string_view json_text);

  /// One line, from which `parse` gives every number back exactly but for the bits of a NaN. Throws
  /// TypeError for a generator, and DataAccessError for a tensor that has no data.
  [[nodiscard]] std::string to_json() const;

  std::string id;
  /// The operator's full name. It need not exist.
  std::string op;
  /// Each tensor has a storage of its own, which may hold more than its elements.
  Values args;
  std::vector<Keyword> kwargs;

  /// The class of error that the call should report. If set, the fields below are empty.
  std::optional<std::string> error;
  /// A list of tensors counts as that many results.
  std::vector<RecordedResult> results;
  /// The arguments that the call writes to.
  std::vector<RecordedForArgument> after;
  std::optional<RecordedGradients> gradients;
  Tolerance tolerance;
};

/// Reads a file of recorded calls one at a time, passing over blank lines.
class RecordedCallReader {
 public:
  /// Throws IoError if the file cannot be opened.
  explicit RecordedCallReader(std::string path);
  RecordedCallReader(const RecordedCallReader&) = delete;
  RecordedCallReader& operator=(const RecordedCallReader&) = delete;
  ~RecordedCallReader();

  /// Nothing at the end of the file. Throws IoError, with the location, for a malformed line; the
  /// next call goes on with the line after it.
  [[nodiscard]] std::optional<RecordedCall> next();

  /// "path:line" of the latest call.
  [[nodiscard]] std::string location() const;

 private:
  std::string path_;
  std::unique_ptr<std::istream> stream_;
  int64_t line_ = 0;
};

}  // namespace strata

#pragma GCC visibility pop

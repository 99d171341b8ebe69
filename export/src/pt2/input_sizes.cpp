#include "input_sizes.h"

#include <algorithm>

#include "arithmetic.h"
#include "modules.h"

namespace strata::pt2 {
namespace {

SymRange range_in(const Json& constraint) {
  const Json* const min = constraint.find("min_val");
  const Json* const max = constraint.find("max_val");
  SymRange range{min != nullptr ? min->integer() : INT64_MIN,
                 max != nullptr ? max->integer() : INT64_MAX};
  // PyTorch writes 2 where it merely traced with a size above 1, and lets 0 and 1 pass.
  if (range.min == 2 && constraint.find("strata_name") == nullptr) {
    range.min = 0;
  }
  if (range.min > range.max) {
    throw IoError("the range {} is empty", range);
  }
  return range;
}

/// Like `in_quotes`, but a guard is full of single quotes, which stay as they are.
std::string as_code(std::string_view text) {
  std::string code = in_quotes(text);
  const size_t end = code.rfind('\'');
  code[0] = code[end] = '`';
  for (size_t at = 0; (at = code.find("\\'", at)) != std::string::npos;) {
    code.erase(at, 1);
  }
  return code;
}

[[noreturn]] void refuse_guard(std::string_view text, std::string_view reason) {
  throw IoError(
      "its guard {} cannot be evaluated: {}. The model could take a wrong branch without it; "
      "export with contiguous examples, or with the sizes that it names static",
      as_code(text), reason);
}

const Array& guards_in(const Json& program) {
  static const Array none;
  const Json* const guards = program.find("guards_code");
  return guards != nullptr ? guards->items() : none;
}

}  // namespace

InputSizes::InputSizes(const Json& program, GraphReader& reader)
    : program_(program), reader_(reader), symbols_(reader.symbols()) {
  const Json& module = program["graph_module"];
  std::set<std::string> read_by_nodes;
  for (const Json& node : module["graph"]["nodes"].items()) {
    if (reads_layout(operator_name(node["target"].string()))) {
      if (const std::string* const name = name_in(argument_at(node, 0))) {
        read_by_nodes.insert(*name);
      }
    }
  }
  if (read_by_nodes.empty() && guards_in(program).empty()) {
    return;
  }
  GuardSources& sources = sources_.emplace(module);
  for (const std::string& name : sources.input_names()) {
    if (read_by_nodes.contains(name)) {
      free_layouts_.insert(name);
    }
  }
  for (const Json& guard : guards_in(program)) {
    (void)parse_formula(guard.string(), [&](std::string_view name) {
      if (const auto source = sources.find(name); source && source->is_about_layout()) {
        free_layouts_.insert(sources.input_names()[source->input]);
      }
      return Scalar(1);
    });
  }
}

ResultSpec InputSizes::example(const Json& argument) {
  if (argument.find("as_tensor") != nullptr) {
    const Json& meta = reader_.meta_of(argument);
    TensorSpec spec = symbols_.spec(meta, [&](const Json& size) { return size_for(size, {}); });
    if (const std::string& name = *name_in(argument); free_layouts_.contains(name)) {
      for (int64_t d = 0; d < spec.dim(); ++d) {
        spec.strides[d] = new_symbol(fmt::format("{}_stride{}", name, d),
                                     hint_of(meta["strides"].items()[d]), {});
      }
      spec.offset = new_symbol(name + "_offset", hint_of(meta["storage_offset"]), {});
    }
    return spec;
  }
  return name_in(argument) != nullptr ? size_for(reader_.meta_of(argument), SymRange::all())
                                      : read_literal(argument);
}

SymInt InputSizes::new_symbol(std::string_view name, std::optional<int64_t> example,
                              SymRange otherwise) const {
  if (symbols_.env().symbols().size() == limits::dynamic_sizes) {
    throw IoError("the inputs have more than {} dynamic sizes, which is the limit",
                  limits::dynamic_sizes);
  }
  const Json* const constraint = program_["range_constraints"].find(name);
  const Json* const own_name = constraint != nullptr ? constraint->find("strata_name") : nullptr;
  const SymRange range = constraint != nullptr ? range_in(*constraint) : otherwise;
  return symbols_.env().new_symbol(std::clamp(example.value_or(2), range.min, range.max), range,
                                   checked_name(own_name != nullptr ? own_name->string() : name));
}

/// Defines the symbol of a size such as `2*s0 + 1`, if a run can solve the size for it.
bool InputSizes::define_sole_symbol(const Json& size) {
  const ShapeEnv scratch;
  const Scalar unknown = scratch.new_unbacked_int("", SymRange::all());
  std::string name;
  const auto expression = parse_expression(text_of(size), [&](std::string_view found) {
    name = name.empty() ? found : name;
    return name == found && !symbols_.named(found) ? std::optional(unknown) : std::nullopt;
  });
  if (!expression || !expression->is_symbolic()) {
    return false;
  }
  try {
    Bindings bindings(scratch);
    const std::optional<int64_t> hint = hint_of(size);
    const bool is_solved = !bindings.bind(*expression, hint.value_or(0)) && hint;
    const auto example =
        is_solved ? std::optional(bindings.evaluate(unknown).to<int64_t>()) : std::nullopt;
    symbols_.remember(name, new_symbol(name, example, {}));
    return true;
  } catch (const ValueError&) {
    return false;
  }
}

SymInt InputSizes::size_for(const Json& size, SymRange otherwise) {
  if (const std::optional<SymInt> known = symbols_.find(size)) {
    return *known;
  }
  const std::string& text = text_of(size);
  if (const std::string_view name = expression_name(text); name != text) {
    symbols_.remember(name, new_symbol(name, hint_of(size), otherwise));
  } else if (!define_sole_symbol(size)) {
    const std::string stand_in = fmt::format("size{}", stand_ins_.size());
    stand_ins_.emplace_back(text, new_symbol(stand_in, hint_of(size), otherwise));
    symbols_.remember(text, stand_ins_.back().second);
  }
  const std::optional<SymInt> made = symbols_.find(size);
  if (!made) {
    throw IoError("{} is no size", in_quotes(text));
  }
  return *made;
}

std::optional<Scalar> InputSizes::value_of(const GuardSource& source) const {
  // The user's inputs come last.
  const std::vector<Node*>& inputs = reader_.graph().inputs();
  const ResultSpec& example =
      inputs[inputs.size() - sources_.value().input_names().size() + source.input]->results()[0];
  const auto* const spec = std::get_if<TensorSpec>(&example);
  if (spec == nullptr) {
    const auto& value = std::get<Value>(example);
    return value.is_number() && source.part == GuardSource::Part::whole
               ? std::optional(value.as<Scalar>())
               : std::nullopt;
  }
  if (source.part == GuardSource::Part::offset) {
    return spec->offset;
  }
  if (source.part == GuardSource::Part::whole || source.dim >= spec->shape.size()) {
    return std::nullopt;
  }
  return (source.part == GuardSource::Part::size ? spec->shape : spec->strides)[source.dim];
}

void InputSizes::add_guard_from(const std::string& text) {
  bool is_inferred = false;
  const std::optional<Formula> guard = parse_formula(text, [&](std::string_view name) {
    const std::optional<GuardSource> source = sources_.value().find(name);
    const std::optional<Scalar> value = source ? value_of(*source) : std::nullopt;
    if (!value) {
      refuse_guard(text, fmt::format("{} is no number of an input", as_code(name)));
    }
    is_inferred = is_inferred || source->is_inferred;
    return value;
  });
  if (!guard) {
    refuse_guard(text, fmt::format("it is not arithmetic that Strata knows, or has more than {} "
                                   "parts or {} levels, which are the limits",
                                   limits::formula_parts, limits::expression_nesting));
  }
  SymBool condition = false;
  try {
    condition = condition_of(*guard);
  } catch (const Error& error) {
    refuse_guard(text, error.what());
  }
  if (is_inferred && !example_of(condition).value_or(false).to<bool>()) {
    refuse_guard(text, "it is about the tensor that its example was a view of");
  }
  reader_.require(condition, text);
}

void InputSizes::add_guards() {
  const Lookup by_name = [&](std::string_view name) { return symbols_.named(name); };
  for (const auto& [text, symbol] : stand_ins_) {
    if (const auto value = parse_expression(text, by_name); value && value->is_integer()) {
      reader_.require(symbol == value->to_sym_int(), text);
    }
  }
  for (const auto& [text, constraint] : program_["range_constraints"].members()) {
    if (const auto value = symbols_.evaluate(text); value && value->is_integer()) {
      const SymRange range = range_in(constraint);
      const SymInt size = value->to_sym_int();
      reader_.require(range.min == INT64_MIN ? true : size >= range.min, text);
      reader_.require(range.max == INT64_MAX ? true : size <= range.max, text);
    }
  }
  for (const Json& guard : guards_in(program_)) {
    add_guard_from(guard.string());
  }
}

}  // namespace strata::pt2

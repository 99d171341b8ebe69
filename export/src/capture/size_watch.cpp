#include "capture/size_watch.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace strata::detail {

SizeWatch::SizeWatch(ShapeEnv env, const std::vector<DynamicDim>& declared)
    : env_(std::move(env)), declared_(declared), is_used_(declared.size()) {}

TensorSpec SizeWatch::spec_for(const Tensor& example, std::string_view path) {
  const Dims sizes = example.sizes();
  Shape shape(sizes);
  for (size_t i = 0; i < declared_.size(); ++i) {
    const auto& [input, dim, size] = declared_[i];
    if (!input.is_same(example)) {
      continue;
    }
    is_used_[i] = true;
    const std::string where = fmt::format("dim {} of {}", dim, path);
    if (dim < -example.dim() || dim >= example.dim()) {
      throw ExportError("{} is declared dynamic, but that input is {}", where, Value(example));
    }
    const int64_t d = wrap_dim(dim, example.dim());
    if (shape[d].is_symbolic()) {
      throw ExportError("{} is declared dynamic twice", where);
    }
    shape[d] = size_for(size, sizes[d], where);
  }
  return {shape, dense_strides(shape, example.spec().dim_order()), example.dtype()};
}

SymInt SizeWatch::size_for(const DynamicSize& size, int64_t example, std::string_view where) {
  const SymRange range = size.range.value_or(SymRange{.min = 1});
  if (size.name.empty() || size.scale < 1 || range.min < 0 || range.min >= range.max) {
    throw ExportError(
        "the dynamic size for {} needs a name, a positive factor and a range of several sizes",
        where);
  }
  const int64_t root = (example - size.shift) / size.scale;
  if (root * size.scale + size.shift != example || root < range.min || root > range.max) {
    throw ExportError("{} is {}, which is not {} * {} + {} for any '{}' in {}", where, example,
                      size.scale, size.name, size.shift, size.name, range);
  }
  auto known = std::ranges::find(symbols_, size.name, &Symbol::name);
  if (known == symbols_.end()) {
    // Operators take short cuts for sizes 0 and 1, which would fix the symbol.
    const SymInt value = env_.new_symbol(std::clamp<int64_t>(2, root, range.max), range, size.name);
    known = symbols_.insert(known, {size.name, size.range, root, value});
  }
  if (known->example != root) {
    throw ExportError("{} makes '{}' {}, but an earlier dimension made it {}", where, size.name,
                      root, known->example);
  }
  if (known->range != size.range) {
    throw ExportError("{} gives '{}' another range than an earlier dimension did", where,
                      size.name);
  }
  return known->value * size.scale + size.shift;
}

SymInt SizeWatch::integer_for(int64_t example, std::string_view name) {
  const SymInt value = env_.new_symbol(example, SymRange::all(), name);
  symbols_.push_back({std::string(name), std::nullopt, example, value});
  return value;
}

void SizeWatch::check_all_used() const {
  if (const auto unused = std::ranges::find(is_used_, false); unused != is_used_.end()) {
    throw ExportError("the tensor for the dynamic size '{}' is not among the examples",
                      declared_[unused - is_used_.begin()].size.name);
  }
}

Values SizeWatch::handle(const Op& op, Arguments args) {
  look("before its call of", &op);
  Values results = op.call(args);
  look("in its call of", &op);
  return results;
}

std::optional<std::string> SizeWatch::fault_of(const Symbol& symbol) {
  const SymRange left = range_of(symbol.value);
  if (left.min == left.max) {
    return fmt::format("'{}' was declared dynamic, but the code fixes it", symbol.name);
  }
  if (const Scalar now = simplify(symbol.value); now.word() != symbol.value.word()) {
    return fmt::format("'{}' was declared free, but the code makes it {}", symbol.name, now);
  }
  if (symbol.range ? left != *symbol.range
                   : symbol.example < left.min || symbol.example > left.max) {
    return fmt::format("'{}' was declared to take {}, but the code serves only {}", symbol.name,
                       symbol.range ? to_string(*symbol.range) : std::to_string(symbol.example),
                       left);
  }
  return std::nullopt;
}

void SizeWatch::look(std::string_view place, const Op* op) {
  // Inside the body of a higher-order operator, guards gather elsewhere until the body ends.
  const std::span<const SymBool> guards = env_.guards();
  if (fault_ || guards.size() == guards_seen_) {
    return;
  }
  const std::vector<SymBool> fresh(guards.begin() + guards_seen_, guards.end());
  guards_seen_ = guards.size();
  for (const Symbol& symbol : symbols_) {
    if (const auto fault = fault_of(symbol)) {
      const ModuleFrame& module = current_modules().back();
      fault_ = fmt::format(
          "{}: {} ({}) assumes {} {}{}. Declare what the code needs, or have it use sym_size() "
          "rather than size() and not branch on the result",
          *fault, module.path.empty() ? "the root module" : fmt::format("'{}'", module.path),
          module.type, fmt::join(fresh, " and "), place,
          op != nullptr ? ' ' + op->full_name() : "");
      return;
    }
  }
}

void SizeWatch::finish() {
  look("after its last call");
  if (fault_) {
    throw ExportError(*fault_);
  }
}

}  // namespace strata::detail

#pragma once

#include <strata/runtime.h>

#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

namespace strata {

/// How an operator that writes is given its derivatives.
enum class Spelling : uint8_t { own_rules, primitive_form, composite_form };

/// Writing operators as inference engines have them, and the same computations in built-in ones.
struct DifferentiableWrites {
  using Tensors = std::vector<Tensor>;
  using Grads = std::span<const Tensor>;

  static constexpr double eps = 0.1;

  static Tensor scale_of(const Tensor& x) { return rsqrt(mean(x * x, -1, true) + eps); }
  static Tensor norm(const Tensor& x, const Tensor& w) { return x * scale_of(x) * w; }
  static std::tuple<Tensor, Tensor> norm_vjp(const Tensor& grad, const Tensor& x, const Tensor& w) {
    const Tensor unit = x * scale_of(x);
    const Tensor scaled = grad * w;
    return {(scaled - unit * mean(scaled * unit, -1, true)) * scale_of(x), grad * unit};
  }

  static std::tuple<Tensor, Tensor> add_norm(const Tensor& x, const Tensor& residual,
                                             const Tensor& w) {
    const Tensor total = x + residual;
    return {norm(total, w), total};
  }

  /// An optional `key`, and a new result.
  static std::tuple<Tensor, Tensor, Tensor> turn(const Tensor& angle, const Tensor& query,
                                                 const Tensor& key) {
    return {query * cos(angle), key.defined() ? exp(key * angle) : Tensor(), sum(query * query)};
  }

  /// Like most such functions, it writes to clones.
  static std::tuple<Tensor, Tensor, Tensor> store(const Tensor& row, const Tensor& keys,
                                                  const Tensor& count, const Tensor& values,
                                                  const Tensor& slots) {
    return {index_put_(keys.clone(), {slots}, row), count + 1,
            index_put_(values.clone(), {slots}, row * row * count)};
  }

  static Tensors scale_all(const Tensors& xs, const Tensor& by) {
    return tree_map([&](const Tensor& x) { return x * by; }, xs);
  }

  explicit DifferentiableWrites(Spelling how) : spelling(how) {}

  /// Defines an operator, and gives it `vjp` or a pure form.
  template <class Kernel, class Pure, class Shape, class Vjp>
  Op define(const char* schema, Kernel kernel, const char* pure_schema, Pure pure, Shape shape,
            Vjp vjp) {
    const auto op = lib.define(schema).kernel(Key::cpu, kernel);
    if (spelling == Spelling::own_rules) {
      return op.vjp(vjp).jvp(from_vjp);
    }
    const auto form = lib.define(pure_schema);
    if (spelling == Spelling::primitive_form) {
      form.kernel(Key::cpu, pure).shape(shape).vjp(vjp).jvp(from_vjp);
    } else {
      form.composite(pure);
    }
    return op.writes_result_of(form);
  }

  Op define_add_norm() {
    return define(
        "add_norm_(Tensor(a!) x, Tensor(b!) residual, Tensor w) -> ()",
        [](const Tensor& x, const Tensor& residual, const Tensor& w) {
          residual.add_(x);
          x.copy_(norm(residual, w));
        },
        "add_norm(Tensor x, Tensor residual, Tensor w) -> (Tensor, Tensor)", add_norm,
        [](const Tensor& x) {
          return std::tuple(x.spec().like(x.dtype()), x.spec().like(x.dtype()));
        },
        [](Grads grads, const Tensor& x, const Tensor& residual, const Tensor& w) {
          const auto [by_total, by_w] = norm_vjp(grads[0], x + residual, w);
          return std::tuple(by_total + grads[1], by_total + grads[1], by_w);
        });
  }

  Op define_norm() {
    const auto op = lib.define("norm_out(Tensor(a!) out, Tensor x, Tensor w) -> Tensor(a!)")
                        .kernel(Key::cpu, [](const Tensor& out, const Tensor& x, const Tensor& w) {
                          return out.copy_(norm(x, w));
                        });
    if (spelling == Spelling::own_rules) {
      return op
          .vjp([](const Tensor& grad, Unused /*out*/, const Tensor& x, const Tensor& w) {
            return std::tuple_cat(std::tuple(Tensor()), norm_vjp(grad, x, w));
          })
          .jvp(from_vjp);
    }
    const auto form = lib.define("norm(Tensor x, Tensor w) -> Tensor");
    return op.writes_result_of(
        spelling == Spelling::composite_form
            ? form.composite(norm)
            : form.kernel(Key::cpu, norm).shape(same_as_input).vjp(norm_vjp).jvp(from_vjp));
  }

  Op define_turn() {
    const Op op = define(
        "turn_(Tensor angle, Tensor(a!) query, Tensor(b!)? key) -> (Tensor, Tensor(a!))",
        [](const Tensor& angle, const Tensor& query, const Tensor& key) {
          const auto [new_query, new_key, size] = turn(angle, query, key);
          if (key.defined()) {
            key.copy_(new_key);
          }
          return std::tuple(size, query.copy_(new_query));
        },
        "turn(Tensor angle, Tensor query, Tensor? key) -> (Tensor, Tensor?, Tensor)", turn,
        [](ShapeContext& /*context*/, Arguments args) {
          const auto like = [](const Value& x) {
            return x.is_none() ? ResultSpec(x) : ResultSpec(same_as_input(x.as<Tensor>().spec()));
          };
          return ResultSpecs{like(args[1]), like(args[2]),
                             TensorSpec({}, args[1].as<Tensor>().dtype())};
        },
        [](Grads grads, const Tensor& angle, const Tensor& query, const Tensor& key,
           const ResultAt<1>& new_key) {
          Tensor by_angle = sum_to_size(-grads[0] * query * sin(angle), angle.sym_sizes());
          Tensor by_key;
          if (key.defined()) {
            by_angle = by_angle + sum_to_size(grads[1] * new_key * key, angle.sym_sizes());
            by_key = grads[1] * new_key * angle;
          }
          return std::tuple(by_angle, (grads[0] * cos(angle)) + (2 * grads[2] * query), by_key);
        });
    return lib.extend(op).shape([](Unused /*angle*/, const TensorSpec& query) {
      return std::tuple(TensorSpec({}, query.dtype), query);
    });
  }

  Op define_store() {
    return define(
        "store_(Tensor row, Tensor(a!) keys, Tensor(b!) count, Tensor(c!) values, Tensor slots) -> "
        "()",
        [](const Tensor& row, const Tensor& keys, const Tensor& count, const Tensor& values,
           const Tensor& slots) {
          index_put_(keys, {slots}, row);
          index_put_(values, {slots}, row * row * count);
          count.add_(1);
        },
        "store(Tensor row, Tensor keys, Tensor count, Tensor values, Tensor slots) -> (Tensor, "
        "Tensor, Tensor)",
        store,
        [](Unused /*row*/, const TensorSpec& keys, const TensorSpec& count,
           const TensorSpec& values) {
          return std::tuple(keys.like(keys.dtype), count.like(count.dtype),
                            values.like(values.dtype));
        },
        [](Grads grads, const Tensor& row, Unused /*keys*/, const Tensor& count, Unused /*values*/,
           const Tensor& slots) {
          const auto rest = [&](const Tensor& grad) {
            return index_put(grad, {slots}, zeros_like(row));
          };
          const Tensor by_row = index_select(grads[0], 0, slots) +
                                (2 * row * count * index_select(grads[2], 0, slots));
          return std::tuple(by_row, rest(grads[0]), Tensor(), rest(grads[2]), Tensor());
        });
  }

  Op define_scale_all() {
    return define(
        "scale_all_(Tensor(a!)[] xs, Tensor by) -> ()",
        [](const Tensors& xs, const Tensor& by) {
          for (const Tensor& x : xs) {
            x.mul_(by);
          }
        },
        "scale_all(Tensor[] xs, Tensor by) -> Tensor[]", scale_all,
        [](const Tensors& xs) {
          std::vector<TensorSpec> specs;
          for (const Tensor& x : xs) {
            specs.push_back(x.spec().like(x.dtype()));
          }
          return specs;
        },
        [](Grads grads, const Tensors& xs, const Tensor& by) {
          Tensors all = scale_all({grads.begin(), grads.end()}, by);
          all.push_back(zeros_like(by));
          for (size_t i = 0; i < xs.size(); ++i) {
            all.back() = all.back() + sum_to_size(grads[i] * xs[i], by.sym_sizes());
          }
          return all;
        });
  }

  Spelling spelling;
  Library lib{"engine"};
  Op add_norm_op = define_add_norm();
  Op norm_op = define_norm();
  Op turn_op = define_turn();
  Op store_op = define_store();
  Op scale_all_op = define_scale_all();
};

}  // namespace strata

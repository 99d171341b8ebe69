#include "bad_arguments.h"

#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <strata/strata.h>

#include <algorithm>
#include <cctype>
#include <new>
#include <random>

#include "heap.h"

// A model file can call any operator with any arguments. Each such call must work or throw. What
// else it might do, the sanitizers see best: run this with `./dev test asan`.
namespace strata {
namespace {

class BadArguments : public ::testing::TestWithParam<std::string> {};

void call_or_be_refused(const Op& op, Values args) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (op.schema().arguments[i].is_written()) {
      args[i] = map_tensors(args[i], [](const Tensor& written) { return written.clone(); });
    }
  }
  log_message(LogLevel::debug, "{}({})", op, fmt::join(args, ", "));
  const heap::Ceiling ceiling(size_t{4} << 20);
  try {
    for_each_tensor(op.call(args), [](const Tensor& result) {
      EXPECT_LE(result.spec().extent() * element_size(result.dtype()), result.storage().bytes());
    });
  } catch (const Error& error) {
    EXPECT_FALSE(error.op().empty());
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): so does a real shortage end.
  } catch (const std::exception& error) {
    ADD_FAILURE() << fmt::format("{}({}) threw: {}", op, fmt::join(args, ", "), error.what());
  }
}

TEST_P(BadArguments, WorkOrAreRefused) {
  const Op op = get_op(GetParam());
  const InferenceScope inference;
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): the same on every run.
  for (const Values& call : plausible_calls(op)) {
    std::vector<std::pair<size_t, Value>> changes;
    for (size_t i = 0; i < call.size(); ++i) {
      for (Value& other : corruptions_of(call[i], op.schema().arguments[i].type)) {
        changes.emplace_back(i, std::move(other));
      }
    }
    for (const auto& [position, value] : changes) {
      Values args = call;
      args[position] = value;
      call_or_be_refused(op, args);
      const auto& [second_position, second_value] = changes[random() % changes.size()];
      args[second_position] = second_value;
      call_or_be_refused(op, args);
    }
  }
}

std::vector<std::string> built_in_names() {
  std::vector<std::string> names;
  for (const Op& op : all_ops()) {
    names.push_back(op.full_name());
  }
  return names;
}

INSTANTIATE_TEST_SUITE_P(Database, BadArguments, ::testing::ValuesIn(built_in_names()),
                         [](const auto& each) {
                           std::string name = each.param;
                           std::ranges::replace_if(
                               name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
                           return fmt::format("{}_{}", name, each.index);
                         });

}  // namespace
}  // namespace strata

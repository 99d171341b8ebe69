#include "exhibit.h"

#include <fmt/ranges.h>

#include <set>

namespace strata {
namespace {

std::string as_json(const Sample& sample) {
  std::vector<std::string> items;
  for (const Value& value : sample.args) {
    if (!value.is_tensor()) {
      items.push_back(to_string(value));
      continue;
    }
    const auto& x = value.as<Tensor>();
    items.push_back(fmt::format(
        R"({{"dtype": "{}", "device": "{}", "sizes": [{}], "requires_grad": {}, "values": [{}]}})",
        x.dtype(), x.device(), fmt::join(x.sizes(), ", "), x.requires_grad(),
        fmt::join(x.to_vector<double>(), ", ")));
  }
  return fmt::format("[{}]", fmt::join(items, ", "));
}

}  // namespace

void Exhibit::expect_caught(Bug bug, const Subject& subject, Check check,
                            const std::string& phrase) {
  const auto& [op, sample, options] = subject;
  const std::string arguments = as_json(sample);
  const std::string_view option = options.reference ? "reference" : options.huge ? "huge" : "";

  // Many bugs have one twin.
  static std::set<std::string> tried;
  if (tried.insert(fmt::format("{} {} {}", op, arguments, option)).second) {
    gallery::planted = Bug::none;
    EXPECT_THAT(opcheck(op, sample, options), Passes()) << "without the bug";
  }

  gallery::planted = bug;
  const OpcheckReport report = opcheck(op, sample, options);
  EXPECT_THAT(report.failed(), ::testing::ElementsAre(check)) << to_string(report);
  EXPECT_THAT(report[check].detail, ::testing::HasSubstr(phrase));

  RecordProperty("op", op);
  RecordProperty("bug", static_cast<int>(bug));
  RecordProperty("arguments", arguments);
  RecordProperty("option", std::string(option));
  RecordProperty("failed_checks", fmt::format("{}", fmt::join(report.failed(), ", ")));
}

}  // namespace strata

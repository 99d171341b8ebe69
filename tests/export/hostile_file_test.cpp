#include "export/models.h"
#include "export/program_file.h"

namespace strata::models {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class HostileProgram : public ProgramFile {
 protected:
  /// The classifier, with `more` after the first `mark` in its JSON.
  [[nodiscard]] std::string with(const std::string& mark, const std::string& more) const {
    return edited("models/model.json", mark, mark + more);
  }

  [[nodiscard]] std::string with_modules(const std::string& entries) const {
    return with(R"({"fqn": "head", "signature": null})", entries);
  }

  /// The classifier, with this in the place of its dynamic size.
  [[nodiscard]] std::string with_size(const std::string& expression) const {
    return edited("models/model.json", "Symbol('s77', positive=True, integer=True)", expression);
  }
};

TEST_F(HostileProgram, JsonIsBounded) {
  expect_refusal(with("{", R"("a":)" + std::string(100'000, '[')), "nested more than 256 deep");
  expect_refusal(with(R"("in_spec": ")", std::string(100'000, '[')), "nested more than 256 deep");
}

TEST_F(HostileProgram, ALongListIsRefusedBeforeItIsBuilt) {
  using Method = detail::ZipWriter::Method;
  const auto loading = [&](Method method, size_t thousands) {
    detail::ZipWriter zip(method);
    zip.add("m/archive_format", "pt2");
    zip.add("m/archive_version", "0");
    zip.add("m/models/model.json", "[" + repeated(repeated("0,", 1000), thousands));
    zip.save(path);
    return [&] {
      const MemoryCap cap;
      return load_program(path);
    };
  };
  EXPECT_THAT(loading(Method::stored, 17'000), Fails<IoError>("more than 16777216 JSON values"));
  EXPECT_THAT(loading(Method::deflated, 4000), Fails<IoError>("packed into", "and the limit is"));
}

TEST_F(HostileProgram, NamesAndModulesAreBounded) {
  expect_refusal(with(R"("fqn": "head)", std::string(5000, 'd')), "and the limit is 4096");
  expect_refusal(with(R"("parameter_name": ")", repeated("a.", 300)), "more than 256 deep");
  expect_refusal(with(R"("nn_module_stack": ")", repeated(",,T;", 300)), "more than 256 deep");

  std::string late_calls;
  std::string doubling;
  for (int i = 0; i < 4000; ++i) {
    late_calls += fmt::format(R"(,{{"fqn":"m{}@3999","signature":{{"inputs":[],"outputs":[],)"
                              R"("in_spec":"[1,{{}}]","out_spec":"[1,{{}}]"}}}})",
                              i);
    doubling += fmt::format(R"(,{{"fqn":"m{0}.a","strata_same_as":"m{1}"}})"
                            R"(,{{"fqn":"m{0}.b","strata_same_as":"m{1}"}})",
                            i + 1, i);
  }
  expect_refusal(with_modules(late_calls), "earlier calls are not listed");
  expect_refusal(with_modules(R"(,{"fqn":"m0"})" + doubling), "has other modules beneath it");
}

TEST_F(HostileProgram, OneThatCouldNotBeLoadedIsNotSaved) {
  Custom root = identity();
  save_program(export_program(root, ones({2})), path);
  const std::string before = contents_of(path);
  root.add_module(std::string(5000, 'c'), Counting());
  const ExportedProgram program = export_program(root, ones({2}));
  EXPECT_THAT([&] { save_program(program, path); }, Fails<IoError>("and the limit is 4096"));
  EXPECT_EQ(contents_of(path), before);
}

TEST_F(HostileProgram, SubgraphsAreBounded) {
  const std::string open =
      R"({"target":"torch.ops.higher_order.cond","inputs":[{"arg":{"as_graph":{"graph":{"nodes":[)";
  expect_refusal(with(R"("nodes": [)", repeated(open, 17) + repeated("]}}}}]}", 17) + ","),
                 "subgraphs are nested more than 16 deep");
}

TEST_F(HostileProgram, SizesAreBounded) {
  expect_refusal(with(R"("sizes": [)", repeated(R"({"as_int": 1},)", 63)), "rank is 65");

  // One that is too deep or too large is taken for a size that nothing else is known about.
  for (const std::string& size : {std::string(100'000, '(') + "s77", "s77" + repeated("**62", 50),
                                  repeated("(s77 + 1) * ", 1000) + "1"}) {
    const MemoryCap cap;
    EXPECT_TRUE(load_program(folder.write("size", with_size(size))).ranges().contains("size0"));
  }
}

TEST_F(HostileProgram, DynamicSizesAndGuardsAreBounded) {
  std::string inputs;
  std::string specs;
  std::string metas;
  std::string guards;
  for (int i = 0; i <= 4096; ++i) {
    inputs += fmt::format(R"({{"as_sym_int":{{"as_name":"n{}"}}}},)", i);
    specs += R"({"user_input":{}},)";
    metas += fmt::format(R"x("n{0}":{{"as_expr":{{"expr_str":"Symbol('n{0}')"}}}},)x", i);
    guards += fmt::format(R"("L['x'].size()[0] <= {}",)", 9000 - i);
  }
  const auto then = [&](const std::string& bytes, const std::string& mark,
                        const std::string& more) {
    return edited("models/model.json", mark, mark + more, folder.write("step", bytes));
  };
  expect_refusal(then(then(with(R"("inputs": [)", inputs), R"("input_specs": [)", specs),
                      R"("sym_int_values": {)", metas + R"("":0)"),
                 "more than 4096 dynamic sizes");
  expect_refusal(then(edited("models/model.json", R"("max_val": 64)", R"("max_val": null)"),
                      R"("guards_code": [)", guards + R"("1")"),
                 "more than 1024 guards");
}

TEST_F(HostileProgram, AWeightCannotReachBeyondItsData) {
  const std::string config = "data/weights/model_weights_config.json";
  const std::string offset = R"("storage_offset": {"as_int": )";
  const std::string stride = R"("strides": [{"as_int": )";
  for (const char* const number : {"1000", "-1", "9223372036854775807"}) {
    expect_refusal(edited(config, offset + "0", offset + number), "no tensor can have");
    expect_refusal(edited(config, stride + "4", stride + number), "no tensor can have");
  }
}

TEST_F(HostileProgram, ALoopsBodyMustGiveWhatItCarries) {
  Custom root([](Custom&, const Tensor& x) {
    return while_loop([](const Tensor& y) { return lt(sum(y), 9); },
                      [](const Tensor& y) { return y + y; }, x);
  });
  const std::string file = folder.path() + "/loop.pt2";
  save_program(export_program(root, ones({2})), file);
  const detail::ZipReader zip(file);
  const std::string json = zip.read_string(zip.top_folder() + "models/model.json");
  // A graph's outputs follow its nodes.
  const std::string mark = R"(}],"outputs":[)";
  const std::string end = R"(],"strata_owns_results")";
  size_t from = 0;
  for (const std::string_view part : {"test", "body"}) {
    const size_t stop = json.find(end, from);
    const size_t start = json.rfind(mark, stop) + mark.size();
    const std::string output = json.substr(start, stop - start);
    expect_refusal(
        edited("models/model.json", output + end, fmt::format("{0},{0}{1}", output, end), file),
        fmt::format("its {} has 2 results, but must have 1", part));
    from = stop + 1;
  }
}

TEST_F(HostileProgram, NamesStayTextWhenPrintedOrDrawn) {
  const std::string name = R"(\"];\\\n\u001b[2J\u202e&)";
  const ExportedProgram program = load_program(folder.write(
      "named", with(R"({"user_input": {)", fmt::format(R"("strata_name":"{}",)", name))));
  const auto is_plain = AllOf(Not(HasSubstr("\x1b")), Not(HasSubstr("\xe2\x80")));
  EXPECT_THAT(to_string(program), AllOf(is_plain, HasSubstr(R"(  "];\\n\x1b[2J\u202e&: user)")));
  EXPECT_THAT(to_dot(program.graph),
              AllOf(is_plain, HasSubstr(R"("\"];\\\\n\\x1b[2J\\u202e&amp;" -> "linear";)")));

  save_program(program, path);
  EXPECT_EQ(load_program(path).signature.inputs, program.signature.inputs);
}

}  // namespace
}  // namespace strata::models

#include <strata/dispatch/plugin.h>
#include <strata/kernels/factories.h>

#include <filesystem>

#include "plugin_path.h"
#include "scratch_folder.h"
#include "support.h"

namespace strata {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

auto loading(const std::string& file) {
  return [file] { return Plugin(file); };
}

class Plugins : public ::testing::Test {
 protected:
  const std::string sloppy = plugin_path("sloppy");
  ScratchFolder folder;
};

TEST_F(Plugins, OwnTheirOperatorsAndCanBeLoadedAgain) {
  for (int round = 0; round < 2; ++round) {
    std::optional<Plugin> first(sloppy);
    const Plugin moved = std::move(*first);
    first.reset();
    std::vector<std::string> names;
    std::ranges::transform(moved.ops(), std::back_inserter(names), &Op::full_name);
    EXPECT_THAT(names, ElementsAre("sloppy::composed", "sloppy::misfit", "sloppy::right",
                                   "sloppy::untested", "sloppy::wrong"));
    EXPECT_THAT(get_op("sloppy::right").call({tensor(4.0)})[0].as<Tensor>(), HasValues(8));
  }
  EXPECT_FALSE(find_op("sloppy::right"));
}

TEST_F(Plugins, LeaveTheirCodeForATapeThatOutlivesThem) {
  std::optional<Plugin> plugin(sloppy);
  const auto right = get_op("sloppy::right").typed<Tensor(const Tensor&)>();
  const Tensor x = tensor(4.0).requires_grad_();
  const Tensor y = right(x);
  plugin.reset();
  EXPECT_THAT([&] { return right(x); }, Fails<DispatchError>("sloppy::right", "no longer defined"));
  y.backward();
  EXPECT_THAT(x.grad(), HasValues(2));
}

TEST_F(Plugins, CannotBeLoadedTwiceByAnyName) {
  const Plugin plugin(sloppy);
  const std::string link = folder.path() + "/link.so";
  fs::create_symlink(sloppy, link);
  EXPECT_THAT(loading(sloppy), Fails<PluginError>("already loaded"));
  EXPECT_THAT(loading(link), Fails<PluginError>(link, "already loaded", sloppy));
  EXPECT_TRUE(find_op("sloppy::right"));
}

TEST_F(Plugins, TakeABareNameAsAFileInTheWorkingFolder) {
  fs::copy_file(sloppy, folder.path() + "/bare.so");
  const fs::path before = fs::current_path();
  fs::current_path(folder.path());
  EXPECT_NO_THROW(Plugin("bare.so"));
  fs::current_path(before);
}

TEST_F(Plugins, MustBeWholeSharedLibraries) {
  EXPECT_THAT(loading(folder.path() + "/absent.so"),
              Fails<PluginError>("absent.so", "no such file"));
  EXPECT_THAT(loading(""), Fails<PluginError>("no such file"));
  EXPECT_THAT(loading(folder.path()), Fails<PluginError>("not a regular file"));
  EXPECT_THAT(loading(folder.write("empty.so", "")), Fails<PluginError>("not a shared library"));
  EXPECT_THAT(loading(folder.write("text.so", std::string(500, 'x'))),
              Fails<PluginError>("not a shared library"));
  const std::string cut = folder.path() + "/cut.so";
  fs::copy_file(sloppy, cut);
  for (const size_t size : {8192, 100}) {
    fs::resize_file(cut, size);
    EXPECT_THAT(loading(cut), Fails<PluginError>("cut short"));
  }
}

TEST_F(Plugins, MustLinkAndHaveAnEntryPointForThisStrata) {
  EXPECT_THAT(loading(plugin_path("unresolved")),
              Fails<PluginError>("undefined symbol", "defined_nowhere"));
  EXPECT_THAT(loading(plugin_path("no_entry")),
              Fails<PluginError>("no entry point", "STRATA_PLUGIN"));
  EXPECT_THAT(loading(plugin_path("old")), Fails<PluginError>("built for Strata 0.0.1", version()));
  EXPECT_THAT(loading(plugin_path("own_copy")), Fails<PluginError>("copy of Strata of its own"));
}

TEST_F(Plugins, ThatThrowLeaveNothingRegistered) {
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(loading(plugin_path("throwing")),
                Fails<PluginError>("libthrowing_plugin.so", "the device is asleep"));
    EXPECT_FALSE(find_op("throwing::early"));
    EXPECT_FALSE(get_op("aten::neg").has_tag(Tag::random));
  }
}

TEST_F(Plugins, CannotTakeANamespaceThatIsInUse) {
  const Library taken("sloppy");
  EXPECT_THAT(loading(sloppy),
              Fails<PluginError>("'sloppy' already has a Library", "plugin_test.cpp"));
}

}  // namespace
}  // namespace strata

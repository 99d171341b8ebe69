#include <strata/io/numpy.h>
#include <strata/io/safetensors.h>
#include <strata/io/text_file.h>
#include <strata/nn/checkpoint.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "export/models.h"
#include "files.h"

namespace strata {
namespace {

namespace fs = std::filesystem;

/// While it lives, a write beyond the first 1,000 bytes of a file calls `handler` and fails.
class FullDisk {
 public:
  explicit FullDisk(void (*handler)(int)) : handler_(std::signal(SIGXFSZ, handler)) {
    getrlimit(RLIMIT_FSIZE, &limit_);
    const rlimit small{1000, limit_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
  }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &limit_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit limit_{};
};

struct Writer {
  const char* name;
  void (*save)(const std::string& path, const Tensor& value);
};

models::Custom holding(const Tensor& value) {
  models::Custom model = models::identity();
  model.add_buffer("x", value);
  return model;
}

void save_checkpoint(const std::string& path, const Tensor& value) {
  models::Custom model = holding(value);
  nn::Checkpoint({{"model", model}}).save(path);
}

void save_pt2(const std::string& path, const Tensor& value) {
  models::Custom model = holding(value);
  save_program(export_program(model, zeros({1})), path);
}

constexpr auto writers = std::to_array<Writer>({
    {"safetensors", [](auto& path, auto& value) { save_safetensors(path, {{"x", value}}); }},
    {"npy", save_npy},
    {"npz", [](auto& path, auto& value) { save_npz(path, {{"x", value}}); }},
    {"checkpoint", save_checkpoint},
    {"pt2", save_pt2},
    {"text", [](auto& path,
                auto& value) { save_text(path, std::string(value.storage().bytes() + 1, 'x')); }},
});

class AtomicSave : public ::testing::TestWithParam<Writer> {
 protected:
  void save(const std::string& to) const { GetParam().save(to, large); }

  [[nodiscard]] auto file_count() const {
    return std::distance(fs::directory_iterator(folder.path()), {});
  }

  ScratchFolder folder;
  std::string path = folder.write("file", "old");
  Tensor large = zeros({10'000});
};

TEST_P(AtomicSave, AFullDiskLeavesTheOldFileAndNothingElse) {
  // The small one fails only when it is flushed.
  for (const Tensor& value : {large, zeros({300})}) {
    const auto save_to_full_disk = [&] {
      const FullDisk full(SIG_IGN);
      GetParam().save(path, value);
    };
    EXPECT_THAT(save_to_full_disk, Fails<IoError>("cannot save '" + path, "File too large"));
    EXPECT_EQ(contents_of(path), "old");
    EXPECT_EQ(file_count(), 1);
  }
}

TEST_P(AtomicSave, AKillHalfwayLeavesTheOldFile) {
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    const FullDisk full([](int) { std::raise(SIGKILL); });
    EXPECT_NO_THROW(save(path));
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
  EXPECT_EQ(contents_of(path), "old");
}

TEST_P(AtomicSave, KeepsPermissionsAndGivesANewFileTheUsualOnes) {
  const fs::perms usual = fs::status(path).permissions();
  fs::permissions(path, fs::perms{0640});
  save(path);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms{0640});
  EXPECT_EQ(file_count(), 1);

  const std::string longest_name = folder.path() + "/" + std::string(255, 'n');
  save(longest_name);
  EXPECT_EQ(fs::status(longest_name).permissions(), usual);
  EXPECT_EQ(contents_of(longest_name), contents_of(path));
}

TEST_P(AtomicSave, WritesThroughLinksEvenToAFileThatIsNotThereYet) {
  const fs::path links = folder.path() + "/links";
  fs::create_directory(links);
  fs::create_symlink("../file", links / "near");
  fs::create_symlink(links / "near", links / "far");
  fs::create_symlink("../new", links / "dangling");
  save(links / "far");
  save(links / "dangling");
  EXPECT_TRUE(fs::is_symlink(links / "far") && fs::is_symlink(links / "dangling"));
  EXPECT_GT(fs::file_size(path), 40'000);
  EXPECT_EQ(contents_of(folder.path() + "/new"), contents_of(path));
}

TEST_P(AtomicSave, ReplacesNothingButFiles) {
  const std::string pipe = folder.path() + "/pipe";
  const std::string loop = folder.path() + "/loop";
  mkfifo(pipe.c_str(), 0600);
  fs::create_symlink("loop", loop);
  EXPECT_THAT([&] { save(pipe); }, Fails<IoError>(pipe, "a pipe"));
  EXPECT_THAT([&] { save(loop); }, Fails<IoError>("symbolic links"));
  EXPECT_THAT([&] { save(folder.path()); }, Fails<IoError>("is a directory"));
  EXPECT_THAT([&] { save(folder.path() + "/none/file"); }, Fails<IoError>("No such file"));
  EXPECT_EQ(file_count(), 3);
}

INSTANTIATE_TEST_SUITE_P(Each, AtomicSave, ::testing::ValuesIn(writers),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace strata

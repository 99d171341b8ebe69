#include <fcntl.h>
#include <strata/io/detail/atomic_file.h>
#include <strata/io/detail/file_errors.h>
#include <strata/io/text_file.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <optional>

#include "descriptor.h"

namespace strata::detail {
namespace {

namespace fs = std::filesystem;

void require(bool succeeded) {
  if (!succeeded) {
    throw_system_error();
  }
}

std::optional<struct stat> replaceable_file(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    require(errno == ENOENT);
    return std::nullopt;
  }
  require_regular_file(status);
  // Renaming asks only the folder, and so would pass over the file's write protection.
  require(faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0);
  return status;
}

/// Unlike `canonical`, this also follows a link to a file that does not exist yet.
fs::path behind_links(fs::path path) {
  constexpr int most_links = 40;
  std::error_code is_no_link;
  for (int links = 0; links < most_links; ++links) {
    const fs::path next = fs::read_symlink(path, is_no_link);
    if (is_no_link) {
      break;
    }
    path = path.parent_path() / next;
  }
  return path;
}

std::string folder_of(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path().string() : ".";
}

/// Tries names in `folder` until `create` finds one free, and gives that.
template <class Create>
std::string create_temporary(const std::string& folder, const Create& create) {
  static std::atomic<uint64_t> count{0};
  while (true) {
    std::string path = fmt::format("{}/.strata-{}-{}.tmp", folder, getpid(), count++);
    if (create(path.c_str())) {
      return path;
    }
    require(errno == EEXIST);
  }
}

/// A file without a name vanishes even if the process is killed. Not every file system has them,
/// and naming one later takes /proc.
Descriptor open_unnamed([[maybe_unused]] const std::string& folder, [[maybe_unused]] mode_t mode) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0) {
    return Descriptor(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  }
#endif
  return Descriptor();
}

/// As far as it can: only root may give a file away, and some file systems have no permissions.
void inherit_access(const Descriptor& file, const struct stat& old) {
  const bool kept_group = fchown(file.get(), old.st_uid, old.st_gid) == 0 ||
                          fchown(file.get(), static_cast<uid_t>(-1), old.st_gid) == 0;
  // Another group gets no more than everybody had.
  const mode_t allowed = kept_group ? 0777 : 0707 | ((old.st_mode & 07) << 3);
  fchmod(file.get(), old.st_mode & allowed);
}

void sync_folder(const std::string& path) {
  const Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // A folder may be writable but not readable, and some file systems cannot sync one.
  require(!folder.is_open() || fsync(folder.get()) == 0 || errno == EINVAL);
}

}  // namespace

AtomicFile::Temporary::~Temporary() {
  if (!path.empty()) {
    unlink(path.c_str());
  }
}

AtomicFile::AtomicFile(const std::string& path)
    : target_(behind_links(path).string()), stream_(nullptr, std::fclose) {
  const std::optional<struct stat> old = replaceable_file(path);
  const mode_t mode = old ? 0600 : 0666;
  Descriptor file = open_unnamed(folder_of(target_), mode);
  if (!file.is_open()) {
    temporary_.path = create_temporary(folder_of(target_), [&](const char* name) {
      file = Descriptor(open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
      return file.is_open();
    });
  }
  if (old) {
    inherit_access(file, *old);
  }
  stream_.reset(fdopen(file.get(), "wb"));
  require(stream_ != nullptr);
  file.release();
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, stream_.get()) == 1);
}

void AtomicFile::seek(int64_t offset, int whence) {
  require(fseeko(stream_.get(), offset, whence) == 0);
}

int64_t AtomicFile::position() const {
  const int64_t offset = ftello(stream_.get());
  require(offset >= 0);
  return offset;
}

void AtomicFile::commit() {
  const int file = fileno(stream_.get());
  require(std::fflush(stream_.get()) == 0 && fsync(file) == 0);
  if (temporary_.path.empty()) {
    const std::string unnamed = fmt::format("/proc/self/fd/{}", file);
    temporary_.path = create_temporary(folder_of(target_), [&](const char* name) {
      return linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  require(std::fclose(stream_.release()) == 0);
  require(std::rename(temporary_.path.c_str(), target_.c_str()) == 0);
  temporary_.path.clear();
  sync_folder(folder_of(target_));
}

}  // namespace strata::detail

void strata::save_text(const std::string& path, std::string_view text) {
  detail::with_file("save", path, [&] {
    detail::AtomicFile file(path);
    file.write(text);
    file.commit();
  });
}

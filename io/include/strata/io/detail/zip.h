#pragma once

#include <strata/io/detail/byte_source.h>
#include <strata/io/detail/elements.h>
#include <strata/io/detail/file_errors.h>
#include <strata/io/load_options.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

struct zip;

// Zip archives, zip64 included, with stored or deflated entries. Failures throw IoError with the
// entry and the cause; `with_file` adds the path.
namespace strata::detail {

class InputFile;
class ZipArchive;

/// Opening reads only the directory, and refuses one whose sizes the file could not hold or that
/// would unpack to more than the limit. For one thread at a time.
class ZipReader {
 public:
  explicit ZipReader(const std::string& path, const LoadOptions& options = {});
  /// Borrows `bytes`, which must outlive the reader. All that is read from them is a copy.
  explicit ZipReader(std::span<const std::byte> bytes);
  explicit ZipReader(const InputFile& file);
  /// An archive in host memory, such as an entry of another.
  explicit ZipReader(const Storage& bytes);

  /// In the archive's order, without the entries that are folders.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  /// The first entry's outermost folder with its slash, as in "archive/", or nothing.
  [[nodiscard]] std::string top_folder() const;

  [[nodiscard]] bool contains(const std::string& name) const { return entries_.contains(name); }

  [[nodiscard]] int64_t file_size() const;

  /// The bytes that the entry unpacks to.
  [[nodiscard]] int64_t size(const std::string& name) const { return find(name).size; }

  // Each of these checks the entry's checksum as its last byte is read, unless it maps the entry.

  /// For an entry that is to be parsed, to which a tighter limit applies.
  [[nodiscard]] std::string read_string(const std::string& name, int64_t limit = INT64_MAX) const;
  /// With `memory_map`, maps an entry that is stored and aligned for any dtype. Two calls never
  /// give the same memory.
  [[nodiscard]] Storage read_storage(const std::string& name) const;
  /// The same, with the bytes decoded as elements of `type`.
  [[nodiscard]] Storage read_elements(const std::string& name, StoredType type) const;
  void read(const std::string& name, const std::function<void(ByteSource&)>& consume) const;

 private:
  struct Entry {
    uint64_t index;
    int64_t size;
    int64_t packed_size;
    uint32_t checksum;
    bool is_stored;
  };
  class Inflater;

  void read_directory(bool is_nested);
  [[nodiscard]] const Entry& find(const std::string& name) const;

  std::shared_ptr<ZipArchive> archive_;
  std::vector<std::string> names_;
  std::map<std::string, Entry> entries_;
};

/// Collects entries, and writes them in that order. The same entries always give the same file.
/// A stored entry with the bytes of a storage starts at a multiple of 64, so that it can be mapped.
class ZipWriter {
 public:
  enum class Method : uint8_t { stored, deflated };

  explicit ZipWriter(Method method = Method::stored) : method_(method) {}

  void add(std::string name, std::string text);

  /// All of a storage in host memory, which is not copied.
  void add(std::string name, Storage storage);

  /// `text` followed by `bytes`, which lie in `owner` and are not copied.
  void add(std::string name, std::string text, std::span<const std::byte> bytes, Storage owner);

  /// Replaces the file at `path` as AtomicFile does.
  void save(const std::string& path) const;

 private:
  struct Entry {
    std::string name;
    std::string text;
    std::span<const std::byte> bytes;
    Storage owner;
  };

  /// `offset` is where the entry's header will lie if all are stored. Gives that of the next.
  uint64_t add_to(zip* archive, const Entry& entry, uint64_t offset) const;

  Method method_;
  std::vector<Entry> entries_;
};

}  // namespace strata::detail

#pragma GCC visibility pop

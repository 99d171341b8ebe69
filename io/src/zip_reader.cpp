#include <fcntl.h>
#include <strata/io/detail/zip.h>
#include <zip.h>

#include <algorithm>

#include "input_file.h"
#include "unpacking.h"

namespace strata::detail {
namespace {

/// Deflate cannot do better than 258 bytes for 2 bits.
constexpr uint64_t best_deflate_ratio = 1032;

[[noreturn]] void refuse_archive(int code) {
  if (code == ZIP_ER_NOZIP) {
    throw IoError("it is truncated or not a zip archive: it does not end with a directory");
  }
  if (code == ZIP_ER_INCONS) {  // Perhaps it is the directory of an archive inside this one.
    throw IoError("it is truncated or damaged: its directory does not fit its contents");
  }
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  throw IoError("the directory of the zip archive cannot be read: {}", reason);
}

zip* open_archive(const InputFile& file) {
  Descriptor copy(fcntl(file.descriptor().get(), F_DUPFD_CLOEXEC, 0));
  if (!copy.is_open()) {
    throw_system_error();
  }
  int code = ZIP_ER_OK;
  zip* const archive = zip_fdopen(copy.get(), 0, &code);
  if (archive == nullptr) {
    refuse_archive(code);
  }
  copy.release();
  return archive;
}

zip* open_archive(const Storage& bytes) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* const source = zip_source_buffer_create(bytes.data(), bytes.bytes(), 0, &error);
  zip* const archive = zip_open_from_source(source, ZIP_RDONLY, &error);
  if (archive == nullptr) {
    zip_source_free(source);
    refuse_archive(zip_error_code_zip(&error));
  }
  return archive;
}

/// `room` is what the entries before it leave of the archive. So entries that overlap cannot
/// multiply a small file either.
void check_entry(const zip_stat_t& entry, uint64_t room) {
  if (entry.encryption_method != ZIP_EM_NONE) {
    throw IoError("it is encrypted");
  }
  const bool is_stored = entry.comp_method == ZIP_CM_STORE;
  if (!is_stored && entry.comp_method != ZIP_CM_DEFLATE) {
    throw IoError("it is compressed by method {}, but only deflate is read", entry.comp_method);
  }
  if (entry.comp_size > room) {
    throw IoError("it claims {} bytes, but the archive has only {} more", entry.comp_size, room);
  }
  if (is_stored ? entry.size != entry.comp_size
                : entry.size > entry.comp_size * best_deflate_ratio) {
    throw IoError("its {} bytes cannot unpack to the {} that it claims", entry.comp_size,
                  entry.size);
  }
}

}  // namespace

class ZipReader::EntrySource final : public ByteSource {
 public:
  EntrySource(zip* archive, const Entry& entry)
      : ByteSource(entry.size),
        file_(zip_fopen_index(archive, entry.index, 0), zip_fclose),
        checksum_(entry.checksum) {
    if (!file_) {
      throw IoError("it is damaged: {}", zip_strerror(archive));
    }
  }

 private:
  int64_t read_some(std::byte* into, int64_t bytes) override {
    const int64_t count = zip_fread(file_.get(), into, bytes);
    if (count >= 0) {
      return count;
    }
    if (zip_error_code_zip(zip_file_get_error(file_.get())) != ZIP_ER_CRC) {
      throw IoError("it is damaged: {}", zip_file_strerror(file_.get()));
    }
    // PyTorch can be told to skip checksums, and then writes 0.
    if (checksum_ != 0) {
      throw IoError("it is damaged: its checksum does not match");
    }
    return 0;
  }

  /// libzip compares checksums only when asked to read past the end.
  void finish() override {
    if (std::byte extra{}; read_some(&extra, 1) != 0) {
      throw IoError("it is damaged: it unpacks to more than its stated size");
    }
  }

  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_;
  uint32_t checksum_;
};

ZipReader::ZipReader(const std::string& path) : ZipReader(InputFile(path)) {}

ZipReader::ZipReader(const InputFile& file) : archive_(open_archive(file), zip_discard) {
  read_directory(file.left());
}

ZipReader::ZipReader(Storage bytes)
    : bytes_(std::move(bytes)), archive_(open_archive(bytes_), zip_discard) {
  read_directory(bytes_.bytes());
}

void ZipReader::read_directory(int64_t archive_bytes) {
  if (archive_bytes == 0) {  // libzip takes this for an archive that is yet to be written.
    refuse_archive(ZIP_ER_NOZIP);
  }
  uint64_t room = archive_bytes;
  uint64_t inflated = 0;
  const uint64_t count = zip_get_num_entries(archive_.get(), 0);
  for (uint64_t index = 0; index < count; ++index) {
    zip_stat_t stat;
    if (zip_stat_index(archive_.get(), index, 0, &stat) != 0) {
      refuse_archive(zip_error_code_zip(zip_get_error(archive_.get())));
    }
    std::string name = stat.name;
    concerning("entry", name, [&] { check_entry(stat, room); });
    room -= stat.comp_size;
    inflated += stat.comp_method == ZIP_CM_STORE ? 0 : stat.size;
    if (name.ends_with('/') && stat.size == 0) {
      continue;
    }
    const Entry entry{index, static_cast<int64_t>(stat.size), static_cast<int64_t>(stat.comp_size),
                      stat.crc};
    if (!entries_.emplace(name, entry).second) {
      throw IoError("it has the entry {} twice", in_quotes(name));
    }
    names_.push_back(std::move(name));
  }
  // One in memory may have been unpacked from another, so its size earns it nothing.
  check_unpacked_size(inflated, bytes_.defined() ? 0 : archive_bytes);
}

std::string ZipReader::top_folder() const {
  const size_t slash = names_.empty() ? std::string::npos : names_.front().find('/');
  return slash == std::string::npos ? "" : names_.front().substr(0, slash + 1);
}

const ZipReader::Entry& ZipReader::find(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    throw IoError("it has no entry {}", in_quotes(name));
  }
  return found->second;
}

std::string ZipReader::read_string(const std::string& name, int64_t limit) const {
  const Entry& found = find(name);
  limit = std::min(limit, limits::parsed_entry_bytes.for_bytes(found.packed_size));
  if (found.size > limit) {
    throw IoError("entry {} has {} bytes, packed into {}, and the limit is {}", in_quotes(name),
                  found.size, found.packed_size, limit);
  }
  std::string text;
  read(name, [&](ByteSource& entry) { text = entry.read_string(entry.left(), "the entry"); });
  return text;
}

Storage ZipReader::read_storage(const std::string& name) const {
  Storage bytes;
  read(name, [&](ByteSource& entry) { bytes = entry.read_storage(entry.left(), "the entry"); });
  return bytes;
}

void ZipReader::read(const std::string& name,
                     const std::function<void(ByteSource&)>& consume) const {
  constexpr int64_t piece = int64_t{1} << 20;
  constexpr int64_t trusted_ratio = 16;
  const Entry& entry = find(name);
  concerning("entry", name, [&] {
    // A size far beyond the file's is only a claim, so prove it before memory is spent on it. Data
    // that really packs so well also unpacks quickly.
    if (entry.size > trusted_ratio * std::max(entry.packed_size, piece)) {
      for (EntrySource trial(archive_.get(), entry); trial.left() > 0;) {
        (void)trial.read_storage(std::min(trial.left(), piece), "the entry");
      }
    }
    EntrySource source(archive_.get(), entry);
    consume(source);
  });
}

}  // namespace strata::detail

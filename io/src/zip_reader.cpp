#include <strata/io/detail/zip.h>

#include <algorithm>

#include "unpacking.h"
#include "zip_archive.h"

namespace strata::detail {
namespace {

/// Deflate cannot do better than 258 bytes for 2 bits.
constexpr uint64_t best_deflate_ratio = 1032;

/// Small enough that the checksum finds it still in the cache.
constexpr int64_t inflated_piece = int64_t{1} << 20;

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

class ZipReader::Inflater final : public ByteSource {
 public:
  Inflater(const ZipArchive& archive, const Entry& entry)
      : ByteSource(entry.size), file_(archive.open(entry.index)), checksum_(entry.checksum) {}

 private:
  int64_t read_some(std::byte* into, int64_t bytes) override {
    const int64_t count = zip_fread(file_.get(), into, std::min(bytes, inflated_piece));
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

  ZipArchive::OpenEntry file_;
  uint32_t checksum_;
};

ZipReader::ZipReader(const std::string& path, const LoadOptions& options)
    : ZipReader(InputFile(path, options)) {}

ZipReader::ZipReader(std::span<const std::byte> bytes) : ZipReader(InputFile(bytes)) {}

ZipReader::ZipReader(const InputFile& file) : archive_(std::make_shared<ZipArchive>(file)) {
  read_directory(/*is_nested=*/false);
}

ZipReader::ZipReader(const Storage& bytes)
    : archive_(std::make_shared<ZipArchive>(
          InputFile(std::span<const std::byte>(bytes.borrowed_data(), bytes.bytes())), bytes)) {
  read_directory(/*is_nested=*/true);
}

void ZipReader::read_directory(bool is_nested) {
  const int64_t archive_bytes = file_size();
  uint64_t room = archive_bytes;
  uint64_t inflated = 0;
  for (uint64_t index = 0; index < archive_->entry_count(); ++index) {
    const zip_stat_t stat = archive_->describe(index);
    std::string name = stat.name;
    concerning("entry", name, [&] { check_entry(stat, room); });
    room -= stat.comp_size;
    inflated += stat.comp_method == ZIP_CM_STORE ? 0 : stat.size;
    if (name.ends_with('/') && stat.size == 0) {
      continue;
    }
    const Entry entry{index, static_cast<int64_t>(stat.size), static_cast<int64_t>(stat.comp_size),
                      stat.crc, stat.comp_method == ZIP_CM_STORE};
    if (!entries_.emplace(name, entry).second) {
      throw IoError("it has the entry {} twice", in_quotes(name));
    }
    names_.push_back(std::move(name));
  }
  // A nested one may itself have been unpacked, so its size earns it nothing.
  check_unpacked_size(inflated, is_nested ? 0 : archive_bytes);
}

int64_t ZipReader::file_size() const { return archive_->file().size(); }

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
  read(name, [&](ByteSource& entry) {
    bytes = entry.map_or_read(entry.left(), element_size(DType::complex128), "the entry");
  });
  return bytes;
}

Storage ZipReader::read_elements(const std::string& name, StoredType type) const {
  Storage elements;
  read(name, [&](ByteSource& entry) {
    elements = detail::read_elements(entry, entry.left(), type, "the entry");
  });
  return elements;
}

void ZipReader::read(const std::string& name,
                     const std::function<void(ByteSource&)>& consume) const {
  constexpr int64_t trusted_ratio = 16;
  const Entry& entry = find(name);
  concerning("entry", name, [&] {
    if (entry.is_stored) {
      const int64_t offset = entry.size > 0 ? archive_->data_offset(entry.index) : 0;
      InputFile source(archive_->file(), offset, entry.size, entry.checksum);
      consume(source);
      return;
    }
    // A size far beyond the file's is only a claim, so prove it before memory is spent on it. Data
    // that really packs so well also unpacks quickly.
    if (entry.size > trusted_ratio * std::max(entry.packed_size, inflated_piece)) {
      for (Inflater trial(*archive_, entry); trial.left() > 0;) {
        (void)trial.read_storage(std::min(trial.left(), inflated_piece), "the entry");
      }
    }
    Inflater source(*archive_, entry);
    consume(source);
  });
}

}  // namespace strata::detail

#include <strata/io/detail/atomic_file.h>
#include <strata/io/detail/zip.h>
#include <zip.h>

#include <array>
#include <exception>

namespace strata::detail {
namespace {

using Archive = std::unique_ptr<zip, void (*)(zip*)>;

/// Shows libzip an empty archive whose new contents go to a file. libzip's own way of replacing a
/// file neither syncs it nor follows links.
class Destination {
 public:
  explicit Destination(AtomicFile& file) : file_(&file) {}

  [[nodiscard]] Archive open() {
    zip_source_t* const source = zip_source_function_create(respond, this, nullptr);
    Archive archive(zip_open_from_source(source, ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
    if (!archive) {
      zip_source_free(source);
      throw IoError("libzip cannot start an archive");
    }
    return archive;
  }

  /// This is when libzip reads, compresses and writes the entries.
  void close(Archive archive) const {
    if (zip_close(archive.get()) == 0) {
      [[maybe_unused]] const zip* const freed = archive.release();
    } else if (!failure_) {
      throw IoError(zip_strerror(archive.get()));
    }
    if (failure_) {
      std::rethrow_exception(failure_);
    }
  }

 private:
  static int64_t respond(void* self, void* data, uint64_t length, zip_source_cmd_t command) {
    auto& destination = *static_cast<Destination*>(self);
    try {
      return destination.perform(command, data, length);
    } catch (...) {  // Exceptions must not cross C.
      destination.failure_ = std::current_exception();
      return -1;
    }
  }

  int64_t perform(zip_source_cmd_t command, void* data, uint64_t length) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT: {
        auto* const stat = static_cast<zip_stat_t*>(data);
        stat->size = 0;
        stat->valid |= ZIP_STAT_SIZE;
        return sizeof *stat;
      }
      case ZIP_SOURCE_WRITE:
        file_->write({static_cast<const std::byte*>(data), length});
        return static_cast<int64_t>(length);
      case ZIP_SOURCE_SEEK_WRITE: {
        const auto* const to = static_cast<const zip_source_args_seek_t*>(data);
        file_->seek(to->offset, to->whence);
        return 0;
      }
      case ZIP_SOURCE_TELL_WRITE: return file_->position();
      case ZIP_SOURCE_ERROR: {
        zip_error_t error;
        zip_error_init_with_code(&error, ZIP_ER_WRITE);
        return zip_error_to_data(&error, data, length);
      }
      default: return 0;  // There is nothing to read, and AtomicFile commits or rolls back.
    }
  }

  AtomicFile* file_;
  std::exception_ptr failure_;
};

/// libzip would rather remove an archive than write it without entries.
void write_empty_archive(AtomicFile& file) {
  std::string end_record = "PK\5\6";
  end_record.resize(22, '\0');
  file.write(end_record);
}

zip_source_t* source_over(zip* archive, std::initializer_list<std::span<const std::byte>> parts) {
  std::vector<zip_buffer_fragment_t> fragments;
  for (const std::span<const std::byte> part : parts) {
    if (!part.empty()) {  // An empty fragment before another crashes libzip 1.7.
      fragments.push_back(
          {reinterpret_cast<uint8_t*>(const_cast<std::byte*>(part.data())), part.size()});
    }
  }
  return zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
}

/// The bytes of a stored entry's local header, without extra fields but that of zip64.
uint64_t local_header_bytes(const std::string& name, uint64_t size) {
  return 30 + name.size() + (size >= UINT32_MAX ? 20 : 0);
}

/// Gives the entry a local extra field that moves its data from `offset` to a multiple of 64, as
/// PyTorch does, and returns the new offset.
uint64_t align_data(zip* archive, uint64_t index, uint64_t offset) {
  constexpr uint16_t padding_id = 0x4246;
  constexpr uint64_t field_header = 4;
  constexpr std::array<uint8_t, 64> zeros{};
  const auto padding = static_cast<uint16_t>(-(offset + field_header) % zeros.size());
  if (zip_file_extra_field_set(archive, index, padding_id, ZIP_EXTRA_FIELD_NEW, zeros.data(),
                               padding, ZIP_FL_LOCAL) != 0) {
    throw IoError(zip_strerror(archive));
  }
  return offset + field_header + padding;
}

}  // namespace

void ZipWriter::add(std::string name, std::string text) {
  add(std::move(name), std::move(text), {}, {});
}

void ZipWriter::add(std::string name, Storage storage) {
  const std::span<const std::byte> bytes(storage.borrowed_data(), storage.bytes());
  add(std::move(name), {}, bytes, std::move(storage));
}

void ZipWriter::add(std::string name, std::string text, std::span<const std::byte> bytes,
                    Storage owner) {
  entries_.push_back({std::move(name), std::move(text), bytes, std::move(owner)});
}

uint64_t ZipWriter::add_to(zip* archive, const Entry& entry, uint64_t offset) const {
  if (entry.name.size() > UINT16_MAX || entry.name.find('\0') != std::string::npos) {
    throw IoError("a name in a zip archive has at most {} bytes, none of them zero", UINT16_MAX);
  }
  zip_source_t* const source =
      source_over(archive, {std::as_bytes(std::span(entry.text)), entry.bytes});
  const int64_t index = zip_file_add(archive, entry.name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) {
    zip_source_free(source);
    switch (zip_error_code_zip(zip_get_error(archive))) {
      case ZIP_ER_EXISTS: throw IoError("it was added twice");
      case ZIP_ER_INVAL: throw IoError("its name is not printable UTF-8");
      default: throw IoError(zip_strerror(archive));
    }
  }
  constexpr uint32_t zlib_default_level = 6;
  constexpr uint16_t start_of_1980 = (1 << 5) | 1;
  const bool deflate = method_ == Method::deflated;
  if (zip_set_file_compression(archive, index, deflate ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                               deflate ? zlib_default_level : 0) != 0 ||
      zip_file_set_dostime(archive, index, 0, start_of_1980, 0) != 0) {
    throw IoError(zip_strerror(archive));
  }
  const uint64_t size = entry.text.size() + entry.bytes.size();
  const uint64_t data = offset + local_header_bytes(entry.name, size);
  return size + (deflate || entry.bytes.empty() ? data : align_data(archive, index, data));
}

void ZipWriter::save(const std::string& path) const {
  AtomicFile file(path);
  if (entries_.empty()) {
    write_empty_archive(file);
  } else {
    Destination destination(file);
    Archive archive = destination.open();
    uint64_t offset = 0;
    for (const Entry& entry : entries_) {
      offset =
          concerning("entry", entry.name, [&] { return add_to(archive.get(), entry, offset); });
    }
    destination.close(std::move(archive));
  }
  file.commit();
}

}  // namespace strata::detail

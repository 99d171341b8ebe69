#include "zip_archive.h"

#include <strata/core/error.h>

#include <cerrno>

namespace strata::detail {
namespace {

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

}  // namespace

ZipArchive::ZipArchive(const InputFile& file, Storage owner)
    : owner_(std::move(owner)), file_(file, 0, file.size()) {
  if (file.size() == 0) {  // libzip takes this for an archive that is yet to be written.
    refuse_archive(ZIP_ER_NOZIP);
  }
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* const source = zip_source_function_create(respond, this, &error);
  handle_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
  if (!handle_) {
    zip_source_free(source);
    refuse_archive(zip_error_code_zip(&error));
  }
}

uint64_t ZipArchive::entry_count() const { return zip_get_num_entries(handle_.get(), 0); }

zip_stat_t ZipArchive::describe(uint64_t index) const {
  zip_stat_t stat;
  if (zip_stat_index(handle_.get(), index, 0, &stat) != 0) {
    refuse_archive(zip_error_code_zip(zip_get_error(handle_.get())));
  }
  return stat;
}

ZipArchive::OpenEntry ZipArchive::open(uint64_t index) const {
  OpenEntry entry(zip_fopen_index(handle_.get(), index, 0), zip_fclose);
  if (!entry) {
    throw IoError("it is damaged: {}", zip_strerror(handle_.get()));
  }
  return entry;
}

// libzip has no call for this, so it is asked for the first byte and watched.
int64_t ZipArchive::data_offset(uint64_t index) const {
  const OpenEntry entry = open(index);
  if (std::byte first{}; zip_fread(entry.get(), &first, 1) != 1) {
    throw IoError("it is damaged: {}", zip_file_strerror(entry.get()));
  }
  return latest_read_;
}

int64_t ZipArchive::respond(void* self, void* data, uint64_t length, zip_source_cmd_t command) {
  auto& archive = *static_cast<ZipArchive*>(self);
  try {
    return archive.perform(command, data, length);
  } catch (...) {  // Exceptions must not cross C.
    zip_error_set(&archive.error_, ZIP_ER_READ, EIO);
    return -1;
  }
}

int64_t ZipArchive::perform(zip_source_cmd_t command, void* data, uint64_t length) {
  switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_STAT: {
      auto* const stat = static_cast<zip_stat_t*>(data);
      stat->size = file_.size();
      stat->valid |= ZIP_STAT_SIZE;
      return sizeof *stat;
    }
    case ZIP_SOURCE_OPEN: position_ = 0; return 0;
    case ZIP_SOURCE_READ: {
      const int64_t count = file_.peek(position_, {static_cast<std::byte*>(data), length});
      latest_read_ = std::exchange(position_, position_ + count);
      return count;
    }
    case ZIP_SOURCE_SEEK: {
      const int64_t to =
          zip_source_seek_compute_offset(position_, file_.size(), data, length, &error_);
      if (to < 0) {
        return -1;
      }
      position_ = to;
      return 0;
    }
    case ZIP_SOURCE_TELL: return position_;
    case ZIP_SOURCE_ERROR: return zip_error_to_data(&error_, data, length);
    default: return 0;  // There is nothing to close or to free.
  }
}

}  // namespace strata::detail

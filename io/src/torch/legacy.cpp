#include <strata/io/detail/file_errors.h>

#include "readers.h"
#include "torch/vocabulary.h"

// Before PyTorch 1.6, a file was five pickles: a magic number, a version, facts about the machine,
// the value, and the keys of its storages. Each storage follows as the count of its elements in 8
// bytes, and those elements. Everything is little-endian.
namespace strata::detail {
namespace {

struct LegacyPlace {
  int64_t offset;
  int64_t bytes;
};

using LegacyPlaces = std::map<std::string_view, LegacyPlace>;

LegacyPlaces find_legacy_storages(const InputFile& file, int64_t offset, const pickle::Value& keys,
                                  const std::map<std::string_view, StoredType>& types) {
  LegacyPlaces places;
  for (const pickle::Value& item : as_sequence(keys, "a list of keys")) {
    const auto key = pickle::as<std::string_view>(item, "a storage's key");
    concerning("storage", key, [&] {
      const auto type = types.find(key);
      if (type == types.end() || places.contains(key)) {
        throw IoError("it is listed twice, or the pickle does not mention it");
      }
      InputFile rest(file, offset, file.size() - offset);
      const uint64_t numel = rest.read_integer(8, "its size");
      const int64_t width = element_size(type->second.dtype);
      if (std::cmp_greater(numel, rest.left() / width)) {
        throw IoError("it is truncated: it has {} elements of {} bytes, but {} bytes are left",
                      numel, width, rest.left());
      }
      const LegacyPlace place{offset + 8, static_cast<int64_t>(numel) * width};
      places.emplace(key, place);
      offset = place.offset + place.bytes;
    });
  }
  if (offset < file.size()) {
    throw IoError("it goes on for {} bytes after its last storage", file.size() - offset);
  }
  return places;
}

}  // namespace

bool is_legacy_torch(const InputFile& file) {
  constexpr std::string_view magic_number = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  const std::string start = file.peek(32);
  return start.starts_with('\x80') && start.find(magic_number) != std::string::npos;
}

TensorFile read_legacy_torch(const InputFile& file) {
  constexpr int64_t only_version = 1001;
  pickle::Heap heap(file.size());
  pickle::TorchVocabulary vocabulary(heap);
  int64_t offset = 0;
  const auto next = [&] { return pickle::load(file, offset, heap, vocabulary); };
  (void)next();
  if (const auto version = pickle::as<int64_t>(next(), "a version"); version != only_version) {
    throw IoError("its version is {}, but torch.save only ever wrote {}", version, only_version);
  }
  (void)next();
  const pickle::Value root = next();
  const pickle::Value keys = next();
  const LegacyPlaces places = find_legacy_storages(file, offset, keys, vocabulary.storage_types());
  const auto read_storage = [&](std::string_view key, int64_t bytes, StoredType type) {
    const auto place = places.find(key);
    if (place == places.end() || place->second.bytes != bytes) {
      throw IoError("the file has no storage {} of {} bytes", in_quotes(key), bytes);
    }
    InputFile stored(file, place->second.offset, bytes);
    return read_elements(stored, bytes, type, "its storage");
  };
  return vocabulary.contents(root, read_storage, /*keep_requires_grad=*/false);
}

}  // namespace strata::detail

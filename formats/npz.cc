#include "belfry/formats/npz.h"

#include <zip.h>

#include <algorithm>
#include <deque>
#include <mutex>

#include "absl/strings/strip.h"
#include "belfry/base/file.h"
#include "belfry/base/text.h"
#include "belfry/formats/array_reader.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/npy_internal.h"
#include "belfry/formats/npz_internal.h"
#include "belfry/formats/zip_archive.h"

namespace belfry {
namespace internal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kKind = "an npz file";

std::vector<std::string> ArrayNames(zip_t* archive) {
  std::vector<std::string> names;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    const char* stored = zip_get_name(archive, i, 0);
    std::string_view name = stored == nullptr ? "" : stored;
    if (!name.starts_with("__MACOSX/") && absl::ConsumeSuffix(&name, ".npy")) {
      names.emplace_back(name);
    }
  }
  return names;
}

std::string Where(const fs::path& path, const std::string& name) {
  return absl::StrCat(path.string(), ": array ", Quoted(name));
}

absl::StatusOr<Tensor> ReadMember(zip_t* archive, const std::string& name) {
  BELFRY_ASSIGN_OR_RETURN(ZipMemberSource source, ZipMemberSource::Open(archive, name + ".npy"));
  return ReadNpyFrom(source);
}

// The elements of an uncompressed array. libzip serves one thread at a time.
class StoredMember {
 public:
  StoredMember(ZipArchive archive, ZipMemberSource source, int64_t bytes)
      : archive_(std::move(archive)), source_(std::move(source)), bytes_(bytes) {}

  absl::Status ReadAt(int64_t offset, std::span<std::byte> out) {
    const std::lock_guard lock(mutex_);
    BELFRY_RETURN_IF_ERROR(source_.Seek(bytes_ - offset));
    return source_.Read(out);
  }

 private:
  std::mutex mutex_;
  ZipArchive archive_;
  ZipMemberSource source_;
  int64_t bytes_;
};

absl::StatusOr<ArrayReader> OpenMember(ZipArchive& archive, const fs::path& path,
                                       const std::string& name, int64_t min_bytes) {
  BELFRY_ASSIGN_OR_RETURN(ZipMemberSource source,
                          ZipMemberSource::Open(archive.get(), name + ".npy"));
  BELFRY_ASSIGN_OR_RETURN(const ArrayLayout layout, ReadNpyHeader(source));
  const int64_t bytes = source.remaining();
  if (bytes < min_bytes || !source.can_seek() || layout.column_major) {
    BELFRY_ASSIGN_OR_RETURN(Tensor array, ReadArray(source, layout));
    return ArrayReader(std::move(array), layout.element);
  }
  BELFRY_ASSIGN_OR_RETURN(FileSource file, FileSource::Open(path));
  BELFRY_RETURN_IF_ERROR(source.Skip(bytes));  // Compares the checksum.
  const auto member = std::make_shared<StoredMember>(std::move(archive), std::move(source), bytes);
  return ArrayReader(Where(path, name), layout, std::bind_front(&StoredMember::ReadAt, member),
                     ArrayReader::UnchangedCheck(std::move(file)));
}

// `header` and `array` must live until the archive is closed.
bool AddMember(zip_t* archive, const std::string& name, std::string_view header,
               const Tensor& array) {
  const auto fragment = [](std::string_view bytes) {
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())),
                                 bytes.size()};
  };
  const zip_buffer_fragment_t fragments[] = {fragment(header), fragment(BytesOf(array))};
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments, 2, 0);
  if (source == nullptr) return false;
  const zip_int64_t index =
      zip_file_add(archive, (name + ".npy").c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  constexpr zip_uint16_t kFirstDayOf1980 = 1 << 5 | 1;  // Equal arrays give equal bytes.
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kFirstDayOf1980, 0) == 0;
}

absl::Status WriteArchive(const fs::path& path, const std::map<std::string, Tensor>& arrays) {
  std::deque<std::string> headers;
  BELFRY_ASSIGN_OR_RETURN(ZipArchive archive, OpenZip(path, ZIP_CREATE | ZIP_TRUNCATE, kKind));
  zip_set_archive_flag(archive.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);
  for (const auto& [name, array] : arrays) {
    if (!AddMember(archive.get(), name, headers.emplace_back(NpyHeader(array.type())), array)) {
      return Invalid("array ", Quoted(name), ": ", zip_strerror(archive.get()));
    }
  }
  if (zip_close(archive.get()) != 0) return absl::UnknownError(zip_strerror(archive.get()));
  std::ignore = archive.release();  // Closing freed it.
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListNpz(const fs::path& path) {
  BELFRY_ASSIGN_OR_RETURN(const ZipArchive archive, OpenZipToRead(path, kKind));
  return ArrayNames(archive.get());
}

absl::StatusOr<Tensor> ReadNpzArray(const fs::path& path, const std::string& name) {
  BELFRY_ASSIGN_OR_RETURN(const ZipArchive archive, OpenZipToRead(path, kKind));
  return InFile(Where(path, name), ReadMember(archive.get(), name));
}

absl::StatusOr<ArrayReader> OpenNpzArray(const fs::path& path, const std::string& name,
                                         int64_t min_bytes) {
  BELFRY_ASSIGN_OR_RETURN(ZipArchive archive, OpenZipToRead(path, kKind));
  return InFile(Where(path, name), OpenMember(archive, path, name, min_bytes));
}

}  // namespace internal

absl::StatusOr<std::map<std::string, Tensor>> ReadNpz(const std::filesystem::path& path,
                                                      UnsupportedArrays* unsupported) {
  BELFRY_ASSIGN_OR_RETURN(const internal::ZipArchive archive,
                          internal::OpenZipToRead(path, internal::kKind));
  const std::vector<std::string> names = internal::ArrayNames(archive.get());
  if (names.empty() && zip_get_num_entries(archive.get(), 0) > 0) {
    return Invalid(path.string(), ": it is a zip file, but holds no NumPy arrays");
  }
  std::map<std::string, Tensor> arrays;
  for (const std::string& name : names) {
    if (arrays.contains(name)) {
      return Invalid(path.string(), ": two arrays are named ", internal::Quoted(name));
    }
    absl::StatusOr<Tensor> array = internal::ReadMember(archive.get(), name);
    if (array.ok()) {
      arrays[name] = *std::move(array);
    } else if (unsupported != nullptr && absl::IsUnimplemented(array.status())) {
      (*unsupported)[name] = array.status().message();
    } else {
      return WithContext(array.status(), internal::Where(path, name));
    }
  }
  return arrays;
}

absl::Status WriteNpz(const std::filesystem::path& path,
                      const std::map<std::string, Tensor>& arrays) {
  const std::filesystem::path temporary = path.string() + ".tmp";
  BELFRY_RETURN_IF_ERROR(
      WithContext(internal::WriteArchive(temporary, arrays), "cannot write ", path.string()));
  return internal::RenameDurably(temporary, path);
}

}  // namespace belfry

#include "belfry/formats/npz.h"

#include <zip.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <mutex>

#include "absl/strings/strip.h"
#include "belfry/base/file.h"
#include "belfry/base/text.h"
#include "belfry/formats/array_reader.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/npy_internal.h"
#include "belfry/formats/npz_internal.h"

namespace belfry {
namespace internal {
namespace {

namespace fs = std::filesystem;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

absl::StatusOr<Archive> OpenArchive(const fs::path& path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive != nullptr) return archive;
  if (code == ZIP_ER_NOZIP) return Invalid("it is cut short, or not an npz file");
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  absl::Status status = Invalid(zip_error_strerror(&error));
  zip_error_fini(&error);
  return status;
}

// Memory is allocated by the sizes that an archive states, so its bytes must be able to back them.
bool SizesArePossible(zip_t* archive, int64_t file_bytes) {
  uint64_t room = file_bytes * kMaxDeflateRatio;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t info;
    if (zip_stat_index(archive, i, 0, &info) != 0) continue;
    if (info.size > room) return false;
    room -= info.size;
  }
  return true;
}

absl::StatusOr<Archive> OpenToRead(const fs::path& path) {
  BELFRY_ASSIGN_OR_RETURN(const FileSource file, InFile(path, FileSource::Open(path)));
  BELFRY_ASSIGN_OR_RETURN(Archive archive, InFile(path, OpenArchive(path, ZIP_RDONLY)));
  if (!SizesArePossible(archive.get(), file.remaining())) {
    return Invalid(path.string(), ": its stated sizes are more than the archive can hold");
  }
  return archive;
}

class MemberSource final : public ByteSource {
 public:
  static absl::StatusOr<MemberSource> Open(zip_t* archive, const std::string& name) {
    zip_stat_t info;
    zip_file_t* file = zip_stat(archive, name.c_str(), 0, &info) == 0
                           ? zip_fopen_index(archive, info.index, 0)
                           : nullptr;
    if (file == nullptr) return Invalid(zip_strerror(archive));
    return MemberSource(file, info);
  }

  bool can_seek() const { return is_stored_; }
  // To where `remaining` bytes are left.
  absl::Status Seek(int64_t remaining) {
    remaining_ = remaining;
    return zip_fseek(file_.get(), size_ - remaining, SEEK_SET) == 0 ? absl::OkStatus() : Damaged();
  }

  absl::Status Read(std::span<std::byte> out) override {
    while (!out.empty()) {
      const zip_int64_t count = zip_fread(file_.get(), out.data(), out.size());
      if (count <= 0) return count == 0 ? CutShortError() : Damaged();
      out = out.subspan(count);
      remaining_ -= count;
    }
    // libzip compares the checksum only when a read passes the end.
    char byte = 0;
    if (remaining_ == 0 && zip_fread(file_.get(), &byte, 1) != 0) return Damaged();
    return absl::OkStatus();
  }
  int64_t remaining() const override { return remaining_; }

 private:
  MemberSource(zip_file_t* file, const zip_stat_t& info)
      : file_(file, zip_fclose),
        is_stored_(info.comp_method == ZIP_CM_STORE),
        size_(std::min<uint64_t>(info.size, std::numeric_limits<int64_t>::max())),
        remaining_(size_) {}

  absl::Status Damaged() {
    return absl::DataLossError(absl::StrCat("it is damaged: ", zip_file_strerror(file_.get())));
  }

  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
  bool is_stored_;
  int64_t size_;
  int64_t remaining_;
};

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
  BELFRY_ASSIGN_OR_RETURN(MemberSource source, MemberSource::Open(archive, name + ".npy"));
  return ReadNpyFrom(source);
}

// The elements of an uncompressed array. libzip serves one thread at a time.
class StoredMember {
 public:
  StoredMember(Archive archive, MemberSource source, int64_t bytes)
      : archive_(std::move(archive)), source_(std::move(source)), bytes_(bytes) {}

  absl::Status ReadAt(int64_t offset, std::span<std::byte> out) {
    const std::lock_guard lock(mutex_);
    BELFRY_RETURN_IF_ERROR(source_.Seek(bytes_ - offset));
    return source_.Read(out);
  }

 private:
  std::mutex mutex_;
  Archive archive_;
  MemberSource source_;
  int64_t bytes_;
};

absl::StatusOr<ArrayReader> OpenMember(Archive& archive, const fs::path& path,
                                       const std::string& name, int64_t min_bytes) {
  BELFRY_ASSIGN_OR_RETURN(MemberSource source, MemberSource::Open(archive.get(), name + ".npy"));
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
  BELFRY_ASSIGN_OR_RETURN(Archive archive, OpenArchive(path, ZIP_CREATE | ZIP_TRUNCATE));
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

absl::Status ForEachZipMember(
    const fs::path& path, absl::FunctionRef<absl::Status(const std::string&, ByteSource&)> visit) {
  BELFRY_ASSIGN_OR_RETURN(const Archive archive, OpenToRead(path));
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const char* const name = zip_get_name(archive.get(), i, 0);
    if (name == nullptr) continue;
    BELFRY_ASSIGN_OR_RETURN(MemberSource member,
                            InFile(path, MemberSource::Open(archive.get(), name)));
    BELFRY_RETURN_IF_ERROR(WithContext(visit(name, member), path.string()));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> ListNpz(const fs::path& path) {
  BELFRY_ASSIGN_OR_RETURN(const Archive archive, OpenToRead(path));
  return ArrayNames(archive.get());
}

absl::StatusOr<Tensor> ReadNpzArray(const fs::path& path, const std::string& name) {
  BELFRY_ASSIGN_OR_RETURN(const Archive archive, OpenToRead(path));
  return InFile(Where(path, name), ReadMember(archive.get(), name));
}

absl::StatusOr<ArrayReader> OpenNpzArray(const fs::path& path, const std::string& name,
                                         int64_t min_bytes) {
  BELFRY_ASSIGN_OR_RETURN(Archive archive, OpenToRead(path));
  return InFile(Where(path, name), OpenMember(archive, path, name, min_bytes));
}

}  // namespace internal

absl::StatusOr<std::map<std::string, Tensor>> ReadNpz(const std::filesystem::path& path,
                                                      UnsupportedArrays* unsupported) {
  BELFRY_ASSIGN_OR_RETURN(const internal::Archive archive, internal::OpenToRead(path));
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

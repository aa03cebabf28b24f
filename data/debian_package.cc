#include "belfry/data/debian_package.h"

#include <archive.h>
#include <archive_entry.h>

#include <memory>

#include "absl/strings/str_cat.h"
#include "belfry/backends/library.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBlockBytes = 1 << 16;
constexpr int64_t kMaxMemberBytes = int64_t{1} << 30;

struct Archives : Library {
  Archives() : Library("libarchive.so.13", "") {}

  BELFRY_IMPORT(archive_read_new);
  BELFRY_IMPORT(archive_read_free);
  BELFRY_IMPORT(archive_read_support_filter_all);
  BELFRY_IMPORT(archive_read_support_format_ar);
  BELFRY_IMPORT(archive_read_support_format_tar);
  BELFRY_IMPORT(archive_read_open_filename);
  BELFRY_IMPORT(archive_read_open_memory);
  BELFRY_IMPORT(archive_read_next_header);
  BELFRY_IMPORT(archive_read_data);
  BELFRY_IMPORT(archive_error_string);
  BELFRY_IMPORT(archive_entry_pathname);
  BELFRY_IMPORT(archive_entry_size);
};

// Of ar or tar, compressed or not.
class Reader {
 public:
  Reader() : handle_(api_.archive_read_new(), api_.archive_read_free) {
    api_.archive_read_support_filter_all(handle_.get());
    api_.archive_read_support_format_ar(handle_.get());
    api_.archive_read_support_format_tar(handle_.get());
  }

  absl::Status OpenFile(const fs::path& path) {
    return Check(api_.archive_read_open_filename(handle_.get(), path.c_str(), kBlockBytes));
  }
  absl::Status OpenBytes(std::string_view bytes) {
    return Check(api_.archive_read_open_memory(handle_.get(), bytes.data(), bytes.size()));
  }

  // The next member's name, or nothing at the end.
  absl::StatusOr<std::optional<std::string>> Next() {
    const int result = api_.archive_read_next_header(handle_.get(), &entry_);
    if (result == ARCHIVE_EOF) return std::nullopt;
    BELFRY_RETURN_IF_ERROR(Check(result));
    const char* const name = api_.archive_entry_pathname(entry_);
    return name != nullptr ? name : "";
  }

  absl::StatusOr<std::string> Content() {
    const int64_t size = api_.archive_entry_size(entry_);
    if (size < 0 || size > kMaxMemberBytes) return Invalid("a member is past the limit of 1 GiB");
    std::string content(size, '\0');
    const int64_t read = api_.archive_read_data(handle_.get(), content.data(), content.size());
    BELFRY_RETURN_IF_ERROR(Check(read == size ? ARCHIVE_OK : ARCHIVE_FATAL));
    return content;
  }

 private:
  absl::Status Check(int result) const {
    if (result == ARCHIVE_OK || result == ARCHIVE_WARN) return absl::OkStatus();
    const char* const reason = api_.archive_error_string(handle_.get());
    return absl::DataLossError(reason != nullptr ? reason : "it is cut short");
  }

  const Archives& api_ = Loaded<Archives>();
  std::unique_ptr<archive, decltype(Archives::archive_read_free)> handle_;
  archive_entry* entry_ = nullptr;
};

absl::StatusOr<std::string> DataArchiveOf(const fs::path& package) {
  Reader members;
  BELFRY_RETURN_IF_ERROR(members.OpenFile(package));
  while (true) {
    BELFRY_ASSIGN_OR_RETURN(const std::optional<std::string> name, members.Next());
    if (!name) return absl::DataLossError("it is no Debian package");
    if (name->starts_with("data.tar")) return members.Content();
  }
}

absl::Status Extract(const fs::path& package, const std::map<fs::path, fs::path>& wanted) {
  BELFRY_ASSIGN_OR_RETURN(const std::string data, DataArchiveOf(package));
  Reader files;
  BELFRY_RETURN_IF_ERROR(files.OpenBytes(data));
  while (true) {
    BELFRY_ASSIGN_OR_RETURN(const std::optional<std::string> name, files.Next());
    if (!name) return absl::OkStatus();
    const auto found = wanted.find((fs::path("/") / *name).lexically_normal());
    if (found == wanted.end()) continue;
    BELFRY_ASSIGN_OR_RETURN(const std::string content, files.Content());
    BELFRY_RETURN_IF_ERROR(WriteFileDurably(found->second, content));
  }
}

}  // namespace

absl::Status ExtractFromPackage(const fs::path& package,
                                const std::map<fs::path, fs::path>& wanted) {
  BELFRY_RETURN_IF_ERROR(Load<Archives>().status());
  return WithContext(Extract(package, wanted), package.filename().string());
}

}  // namespace belfry::internal

#include "belfry/data/fetch.h"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/data/debian_package.h"
#include "belfry/data/folder_lock.h"
#include "belfry/data/http.h"
#include "belfry/data/subprocess.h"
#include "belfry/formats/gzip.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

using File = PublicDataset::File;

// Appends the unpacked bytes to `content`, if that is given.
absl::Status Verify(const File& file, const fs::path& path, std::string* content = nullptr) {
  BELFRY_ASSIGN_OR_RETURN(GzipSource source, InFile(path, GzipSource::Open(path)));
  std::string piece;
  uLong crc = 0;
  absl::Status status;
  for (int64_t left = file.bytes; left > 0 && status.ok(); left -= std::ssize(piece)) {
    piece.resize(std::min<int64_t>(left, 1 << 18));
    status = source.Read(std::as_writable_bytes(std::span(piece)));
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
    if (content != nullptr) *content += piece;
  }
  if (status.ok()) status = source.ExpectEnd();
  if (status.ok() && crc != file.crc32) status = absl::DataLossError("its checksum does not match");
  return WithContext(status, path.string());
}

bool HoldsAll(const PublicDataset& dataset, const fs::path& folder, std::string_view suffix = "") {
  return std::ranges::all_of(dataset.files, [&](const File& file) {
    return Verify(file, folder / absl::StrCat(file.name, suffix)).ok();
  });
}

// The ways to fill `folder`, for the process that holds its lock.
class Installer {
 public:
  Installer(const PublicDataset& dataset, const fs::path& folder)
      : dataset_(dataset), folder_(folder), work_(folder / ".download") {}
  ~Installer() {
    std::error_code ignored;
    fs::remove_all(work_, ignored);
  }
  Installer(const Installer&) = delete;
  Installer& operator=(const Installer&) = delete;

  absl::Status FromCache() { return Unpack(folder_); }
  absl::Status FromInstalledPackage() { return Unpack(dataset_.debian_folder); }

  absl::Status FromApt() {
    BELFRY_RETURN_IF_ERROR(
        StartDownload(absl::StrCat("Debian's package ", dataset_.debian_package)));
    const auto apt = [&](std::vector<std::string> arguments) {
      arguments.insert(arguments.begin(),
                       {"apt-get", "-o", "Acquire::Retries=1", "-o", "Acquire::http::Timeout=30"});
      return RunProgram(std::move(arguments), work_, work_ / "log");
    };
    absl::Status status = apt({"download", dataset_.debian_package});
    if (absl::IsUnavailable(status)) {
      // The system's lists may be absent or stale, and only root can update those.
      std::error_code ignored;
      fs::create_directories(work_ / "lists/partial", ignored);
      const std::string lists = "-oDir::State::Lists=" + (work_ / "lists").string();
      const std::string cache = "-oDir::Cache=" + work_.string();
      // One source that fails makes the update fail, while the others may have the package.
      status = apt({lists, cache, "update"});
      if (!absl::IsCancelled(status))
        status = apt({lists, cache, "download", dataset_.debian_package});
    }
    BELFRY_RETURN_IF_ERROR(status);
    std::error_code error;
    for (fs::directory_iterator it(work_, error), end; !error && it != end; it.increment(error)) {
      if (it->path().extension() != ".deb") continue;
      std::map<fs::path, fs::path> wanted;
      for (const File& file : dataset_.files) {
        const std::string name = file.name + dataset_.suffix;
        wanted[dataset_.debian_folder / name] = work_ / name;
      }
      BELFRY_RETURN_IF_ERROR(ExtractFromPackage(it->path(), wanted));
      return Unpack(work_);
    }
    return absl::UnavailableError("apt-get left no package");
  }

  absl::Status FromPublisher() {
    BELFRY_RETURN_IF_ERROR(StartDownload(dataset_.publisher_url));
    for (const File& file : dataset_.files) {
      const std::string name = file.name + dataset_.suffix;
      BELFRY_RETURN_IF_ERROR(Download(dataset_.publisher_url + name, work_ / name));
    }
    return Unpack(work_);
  }

 private:
  absl::Status StartDownload(std::string_view origin) {
    Log(absl::StrCat("Fetching ", dataset_.title, " from ", origin, " into ", folder_.string(),
                     " (once)."));
    std::error_code error;
    fs::remove_all(work_, error);  // What an earlier attempt left.
    fs::create_directory(work_, error);
    return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot create ", work_.string()));
  }

  absl::Status Unpack(const fs::path& from) {
    for (const File& file : dataset_.files) {
      if (Verify(file, folder_ / file.name).ok()) continue;
      std::error_code ignored;
      fs::path path = from / (file.name + dataset_.suffix);
      if (!fs::exists(path, ignored)) path = from / file.name;
      if (!fs::exists(path, ignored)) {
        return absl::NotFoundError(
            absl::StrCat(from.string(), " has no ", file.name, dataset_.suffix));
      }
      std::string content;
      content.reserve(file.bytes);
      BELFRY_RETURN_IF_ERROR(Verify(file, path, &content));
      BELFRY_RETURN_IF_ERROR(WriteFileDurably(folder_ / file.name, content));
    }
    return absl::OkStatus();
  }

  const PublicDataset& dataset_;
  const fs::path folder_;
  const fs::path work_;
};

// An error lists what was tried, a line each.
absl::Status Install(const PublicDataset& dataset, const fs::path& folder) {
  Installer installer(dataset, folder);
  std::string tried;
  for (const auto way : {&Installer::FromCache, &Installer::FromInstalledPackage,
                         &Installer::FromApt, &Installer::FromPublisher}) {
    if (way == &Installer::FromPublisher && dataset.publisher_url.empty()) break;
    absl::Status status = (installer.*way)();
    if (status.ok() || absl::IsCancelled(status)) return status;
    absl::StrAppend(&tried, "\n  ", status.message());
    if (absl::IsResourceExhausted(status)) break;  // A full disk.
  }
  return absl::UnavailableError(tried);
}

}  // namespace

absl::StatusOr<fs::path> Fetch(const PublicDataset& dataset, const fs::path& folder) {
  if (HoldsAll(dataset, folder)) return folder;
  absl::Status status = WhileLocked(folder / ".lock", [&] { return Install(dataset, folder); });
  if (status.ok()) return folder;
  if (absl::IsCancelled(status)) return status;

  // Where nothing can be written, gzipped files are read where they are, unless a damaged unpacked
  // one would be read in their place.
  const auto is_shadowed = [&](const File& file) {
    std::error_code ignored;
    return fs::exists(folder / file.name, ignored) && !Verify(file, folder / file.name).ok();
  };
  if (std::ranges::none_of(dataset.files, is_shadowed) && HoldsAll(dataset, folder, dataset.suffix))
    return folder;
  if (HoldsAll(dataset, dataset.debian_folder, dataset.suffix)) return dataset.debian_folder;

  const std::string origin = dataset.publisher_url.empty()
                                 ? "Debian's package " + dataset.debian_package
                                 : dataset.publisher_url;
  std::string message = absl::StrCat("cannot get ", dataset.title, ". Put these files from ",
                                     origin, " into ", folder.string(), ":");
  for (const File& file : dataset.files)
    absl::StrAppend(&message, "\n  ", file.name, dataset.suffix);
  return absl::UnavailableError(absl::StrCat(message, "\nWhat was tried:", status.message()));
}

absl::StatusOr<fs::path> FetchIntoCache(const PublicDataset& dataset, const std::string& name) {
  BELFRY_ASSIGN_OR_RETURN(const fs::path cache, CacheFolder());
  return Fetch(dataset, cache / "datasets" / name);
}

absl::StatusOr<fs::path> FetchOneFile(const PublicDataset& dataset, const std::string& name) {
  BELFRY_ASSIGN_OR_RETURN(const fs::path folder, FetchIntoCache(dataset, name));
  fs::path plain = folder / dataset.files[0].name;
  std::error_code ignored;
  if (fs::exists(plain, ignored)) return plain;
  BELFRY_ASSIGN_OR_RETURN(const fs::path cache, CacheFolder());
  return absl::UnavailableError(
      absl::StrCat("cannot unpack ", dataset.title, " into ", cache.string()));
}

}  // namespace belfry::internal

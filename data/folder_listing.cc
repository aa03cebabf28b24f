#include "belfry/data/folder_listing.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ranges>
#include <set>
#include <span>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "belfry/base/log.h"
#include "belfry/base/text.h"
#include "belfry/data/sorted_names.h"
#include "belfry/formats/byte_source.h"
#include "belfry/formats/image.h"
#include "belfry/formats/image_internal.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kImageExtensions[] = {".jpg",  ".jpeg", ".png",  ".jpe",
                                                 ".jfif", ".webp", ".gif",  ".bmp",
                                                 ".tif",  ".tiff", ".heic", ".avif"};
// Captions and annotations, of which there may be one for each picture.
constexpr std::string_view kSidecarExtensions[] = {".txt", ".json", ".xml", ".xmp", ".csv"};
constexpr std::string_view kGridFolder = "samples";
constexpr std::string_view kLitter[] = {"Thumbs.db",  "desktop.ini",  "__MACOSX",
                                        "@eaDir",     "$RECYCLE.BIN", "System Volume Information",
                                        "lost+found", "train_log"};

bool EndsWithOneOf(std::string_view name, std::span<const std::string_view> endings) {
  return std::ranges::any_of(
      endings, [name](std::string_view ending) { return absl::EndsWithIgnoreCase(name, ending); });
}

bool IsLitter(std::string_view name) {
  return name.starts_with('.') || std::ranges::find(kLitter, name) != std::end(kLitter);
}

// A run draws grids, which must not become its data or another run's.
bool HoldsRun(int parent, std::string_view folder) {
  const auto has = [&](std::string_view name) {
    return faccessat(parent, absl::StrCat(folder, "/", name).c_str(), F_OK, 0) == 0;
  };
  return has("graph.pb") && (has("stats.jsonl") || has("config.yaml"));
}

bool IsImage(const fs::path& folder, const std::string& name) {
  if (HasImageExtension(name)) return true;
  if (EndsWithOneOf(name, kSidecarExtensions)) return false;
  return StartsLikeImage(ReadMagic(folder / name).value_or(""));
}

}  // namespace

bool HasImageExtension(std::string_view name) { return EndsWithOneOf(name, kImageExtensions); }

absl::StatusOr<std::string> ReadMagic(const fs::path& path) {
  BELFRY_ASSIGN_OR_RETURN(FileSource source, InFile(path, FileSource::Open(path)));
  return InFile(path, source.ReadString(std::min<int64_t>(source.remaining(), 18)));
}

absl::StatusOr<FolderEntries> ReadFolder(const fs::path& folder) {
  const std::string failure = absl::StrCat("cannot list ", folder.string());
  DIR* directory = opendir(folder.c_str());
  if (directory == nullptr) return absl::ErrnoToStatus(errno, failure);
  const absl::Cleanup closer = [directory] { closedir(directory); };
  std::string files;
  std::string folders;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(directory);
    if (entry == nullptr) break;
    if (IsLitter(entry->d_name)) continue;
    bool is_folder = entry->d_type == DT_DIR;
    if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) {
      struct stat info{};
      const bool exists = fstatat(dirfd(directory), entry->d_name, &info, 0) == 0;
      is_folder = exists && S_ISDIR(info.st_mode);
      // One that is named like a picture is reported when it is read.
      if (!exists && !HasImageExtension(entry->d_name)) {
        Log(absl::StrCat("Warning: the link ", Quoted((folder / entry->d_name).string()),
                         " leads nowhere, so the data lacks whatever should be there."));
      }
    }
    if (is_folder && HoldsRun(dirfd(directory), entry->d_name)) continue;
    if (is_folder && entry->d_name == kGridFolder && HoldsRun(dirfd(directory), ".")) continue;
    (is_folder ? folders : files).append(entry->d_name).push_back('\0');
  }
  if (errno != 0) return absl::ErrnoToStatus(errno, failure);
  return FolderEntries{SortedNames(files), SortedNames(folders)};
}

absl::StatusOr<std::vector<std::string>> ListImages(const fs::path& root, FolderEntries top) {
  std::set<std::pair<dev_t, ino_t>> seen;
  const auto is_new = [&seen](const fs::path& folder) {
    struct stat info{};
    return stat(folder.c_str(), &info) != 0 || seen.emplace(info.st_dev, info.st_ino).second;
  };
  std::vector<std::string> images;
  std::vector<std::string> pending = {""};
  while (!pending.empty()) {
    const std::string prefix = std::move(pending.back());
    pending.pop_back();
    const fs::path folder = root / prefix;
    if (!is_new(folder)) continue;
    FolderEntries entries = std::exchange(top, {});
    if (!prefix.empty()) {
      BELFRY_ASSIGN_OR_RETURN(entries, ReadFolder(folder));
    }
    std::erase_if(entries.files, [&](const std::string& name) { return !IsImage(folder, name); });
    if (prefix.empty()) {
      images = std::move(entries.files);
    } else {
      for (const std::string& name : entries.files) images.push_back(prefix + name);
    }
    for (const std::string& name : std::views::reverse(entries.folders)) {
      pending.push_back(absl::StrCat(prefix, name, "/"));
    }
  }
  return images;
}

}  // namespace belfry::internal

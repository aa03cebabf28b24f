#include "belfry/data/hub.h"

#include <re2/re2.h>

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/digest.h"
#include "belfry/data/folder_lock.h"
#include "belfry/data/http.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kScheme = "hf://";
constexpr char kWholeModel[] = "model.safetensors";
constexpr char kIndex[] = "model.safetensors.index.json";
constexpr int kMaxMoves = 8;  // Of a model that was renamed.
constexpr int kAttempts = 3;

std::string Variable(const char* name, std::string fallback = "") {
  const char* const value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : std::move(fallback);
}

bool IsSet(const char* name) {
  const std::string value = absl::AsciiStrToUpper(Variable(name));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

fs::path FolderIn(const char* variable, const fs::path& fallback) {
  std::string text = Variable(variable, fallback);
  return text.starts_with("~/") ? text.replace(0, 1, Variable("HOME")) : text;
}

fs::path Home() {
  return FolderIn("HF_HOME", FolderIn("XDG_CACHE_HOME", "~/.cache") / "huggingface");
}

absl::StatusOr<DownloadOptions> OptionsOfEnvironment() {
  DownloadOptions options{.resumes = true,
                          .shows_progress = !IsSet("HF_HUB_DISABLE_PROGRESS_BARS")};
  if (int64_t seconds = 0;
      absl::SimpleAtoi(Variable("HF_HUB_DOWNLOAD_TIMEOUT"), &seconds) && seconds > 0)
    options.timeout_seconds = seconds;
  if (IsSet("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return options;
  const std::string stored =
      ReadFile(FolderIn("HF_TOKEN_PATH", Home() / "token"), 1 << 16).value_or("");
  options.token =
      absl::StripAsciiWhitespace(Variable("HF_TOKEN", Variable("HUGGING_FACE_HUB_TOKEN", stored)));
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph))
    return Invalid("the token for Hugging Face holds a character that no token has");
  return options;
}

std::string Escaped(std::string_view path) {
  std::string text;
  for (const unsigned char c : path) {
    const bool is_plain =
        absl::ascii_isalnum(c) ||
        std::string_view("/._-").find(static_cast<char>(c)) != std::string_view::npos;
    text += is_plain ? std::string(1, static_cast<char>(c)) : absl::StrFormat("%%%02X", c);
  }
  return text;
}

// Goes on from what an earlier attempt left. A file takes its name only once its checksum matches.
absl::Status DownloadChecked(const std::string& url, const fs::path& file,
                             const std::string& checksum, const DownloadOptions& options) {
  const fs::path part = file.string() + ".incomplete";
  const auto is_whole = [&] {
    return (checksum.size() == 40 ? GitHashOf : Sha256Of)(part).value_or("") == checksum;
  };
  std::error_code error;
  if (fs::exists(file, error)) return absl::OkStatus();
  Log(absl::StrCat("Fetching ", url, " (once)."));
  absl::Status status;
  for (int attempt = 0; !is_whole(); ++attempt) {
    if (attempt > 0 && status.ok()) {
      fs::remove(part, error);
      status =
          absl::DataLossError(absl::StrCat("what came from ", url, " does not match its checksum"));
    }
    if (attempt == kAttempts) return status;
    status = Download(url, part, options);
  }
  return RenameDurably(part, file);
}

struct Address {
  std::string owner;
  std::string name;
  std::string revision;
  std::string file;
};

absl::StatusOr<Address> ParseAddress(const std::string& text) {
  static const LazyRE2 kForm = {R"(hf://(\w[\w.-]*)/(\w[\w.-]*)(?:@(\w[\w.-]*))?(?:/(.*))?)"};
  Address address;
  const bool fits =
      RE2::FullMatch(text, *kForm, &address.owner, &address.name, &address.revision, &address.file);
  const fs::path file = address.file;
  if (!fits || file.is_absolute() || std::ranges::count(file, "..") > 0)
    return Invalid(Quoted(text), " is not of the form hf://owner/name[@revision][/file]");
  if (address.revision.empty()) address.revision = "main";
  return address;
}

class Repository {
 public:
  explicit Repository(const Address& address)
      : address_(address),
        cache_(FolderIn("HF_HUB_CACHE", FolderIn("HUGGINGFACE_HUB_CACHE", Home() / "hub"))),
        folder_(cache_ / absl::StrCat("models--", address.owner, "--", address.name)),
        endpoint_(absl::StripSuffix(Variable("HF_ENDPOINT", "https://huggingface.co"), "/")) {}

  // All files of a model come from the commit that the cache first saw.
  fs::path PlaceOf(const std::string& file) const {
    return folder_ / "snapshots" / Commit() / file;
  }

  bool Holds(const std::string& file) const {
    std::error_code error;
    return fs::exists(PlaceOf(file), error);
  }

  // NotFound if the hub lacks it.
  absl::Status Fetch(const std::string& file) const {
    absl::Status status =
        IsSet("HF_HUB_OFFLINE") ? absl::UnavailableError("HF_HUB_OFFLINE is set") : FromHub(file);
    if (!absl::IsUnavailable(status)) return status;
    return absl::UnavailableError(absl::StrCat(status.message(), ".\nGet ", UrlOf(file),
                                               " on another machine, and save it as ",
                                               PlaceOf(file).string()));
  }

 private:
  static bool IsHex(const std::string& text, size_t digits) {
    return text.size() == digits && std::ranges::all_of(text, absl::ascii_isxdigit);
  }

  std::string Commit() const {
    const std::string known(absl::StripAsciiWhitespace(
        ReadFile(folder_ / "refs" / address_.revision, 100).value_or("")));
    return IsHex(known, 40) ? known : address_.revision;
  }

  std::string UrlOf(const std::string& file) const {
    return absl::StrCat(endpoint_, "/", address_.owner, "/", address_.name, "/resolve/", Commit(),
                        "/", Escaped(file));
  }

  absl::StatusOr<Headers> Describe(const std::string& file, const DownloadOptions& options) const {
    std::string url = UrlOf(file);
    for (int move = 0; move < kMaxMoves; ++move) {
      BELFRY_ASSIGN_OR_RETURN(Headers headers, AskForHeaders(url, options));
      const std::string what = absl::StrCat(file, " of ", address_.owner, "/", address_.name);
      if (headers.status == 404) return absl::NotFoundError("the hub has no " + what);
      if (headers.status == 401 || headers.status == 403) {
        return absl::UnavailableError(absl::StrCat(
            "the hub refuses ", what, ". Check its name; a private or gated model needs HF_TOKEN"));
      }
      if (headers.status < 200 || headers.status >= 400)
        return absl::UnavailableError(
            absl::StrCat("the hub answers ", headers.status, " for ", what));
      const std::string& location = headers.values["location"];
      if (headers.status < 300 || !location.starts_with('/') || location.starts_with("//"))
        return headers;
      url = url.substr(0, url.find('/', url.find("//") + 2)) + location;
    }
    return absl::UnavailableError("the hub redirects without end");
  }

  absl::Status FromHub(const std::string& file) const {
    BELFRY_ASSIGN_OR_RETURN(const DownloadOptions options, OptionsOfEnvironment());
    BELFRY_ASSIGN_OR_RETURN(Headers headers, Describe(file, options));
    std::string checksum(absl::StripPrefix(
        headers.values[headers.values.contains("x-linked-etag") ? "x-linked-etag" : "etag"], "W/"));
    std::erase(checksum, '"');
    const std::string commit = headers.values["x-repo-commit"];
    if (!IsHex(commit, 40) || !(IsHex(checksum, 40) || IsHex(checksum, 64))) {
      return absl::UnavailableError(absl::StrCat(
          endpoint_, " does not answer as the hub does, with a commit and a checksum"));
    }
    return WhileLocked(cache_ / ".locks" / folder_.filename() / (checksum + ".lock"),
                       [&] { return Store(file, commit, checksum, options); });
  }

  absl::Status Store(const std::string& file, const std::string& commit,
                     const std::string& checksum, const DownloadOptions& options) const {
    const fs::path blob = folder_ / "blobs" / checksum;
    const fs::path link = folder_ / "snapshots" / commit / file;
    std::error_code error;
    for (const fs::path& folder : {blob.parent_path(), link.parent_path(), folder_ / "refs"})
      fs::create_directories(folder, error);
    BELFRY_RETURN_IF_ERROR(DownloadChecked(UrlOf(file), blob, checksum, options));
    if (!fs::exists(link, error)) {
      fs::remove(link, error);
      fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
      if (error) return absl::ErrnoToStatus(error.value(), "cannot create " + link.string());
    }
    return Commit() == commit ? absl::OkStatus()
                              : WriteFileDurably(folder_ / "refs" / address_.revision, commit);
  }

  Address address_;
  fs::path cache_;
  fs::path folder_;
  std::string endpoint_;
};

}  // namespace

bool IsOnHub(const fs::path& path) { return path.native().starts_with(kScheme); }

absl::StatusOr<fs::path> LocalFile(const fs::path& path) {
  if (!IsOnHub(path)) return path;
  BELFRY_ASSIGN_OR_RETURN(const Address address, ParseAddress(path));
  const Repository repository(address);
  const std::vector<std::string> names = address.file.empty()
                                             ? std::vector<std::string>{kWholeModel, kIndex}
                                             : std::vector{address.file};
  for (const std::string& name : names) {
    if (repository.Holds(name)) return repository.PlaceOf(name);
  }
  absl::Status first_failure;
  for (const std::string& name : names) {
    const absl::Status status = repository.Fetch(name);
    if (status.ok()) return repository.PlaceOf(name);
    first_failure.Update(status);
    if (!absl::IsNotFound(status)) break;
  }
  return WithContext(first_failure, "cannot get ", path.string());
}

fs::path BesideOnHub(const fs::path& address, const fs::path& name) {
  const absl::StatusOr<Address> parts = ParseAddress(address);
  return parts.ok() && parts->file.empty() ? address / name
                                           : fs::path(address).replace_filename(name);
}

absl::StatusOr<fs::path> FetchPublished(const std::string& url, const std::string& sha256) {
  BELFRY_ASSIGN_OR_RETURN(const fs::path cache, CacheFolder());
  fs::path file = cache / "weights" / sha256.substr(0, 12) / url.substr(url.rfind('/') + 1);
  if (std::error_code error; !fs::exists(file, error)) {
    const absl::Status status = WhileLocked(file.parent_path() / ".lock", [&] {
      return IsSet("HF_HUB_OFFLINE")
                 ? absl::UnavailableError("HF_HUB_OFFLINE is set")
                 : DownloadChecked(url, file, sha256, {.resumes = true, .shows_progress = true});
    });
    if (!status.ok())
      return absl::UnavailableError(absl::StrCat(
          status.message(), ".\nGet ", url, " on another machine, and save it as ", file.string()));
  }
  BELFRY_ASSIGN_OR_RETURN(const std::string found, Sha256Of(file));
  if (found != sha256)
    return absl::DataLossError(
        absl::StrCat(file.string(), " is not the file from ", url, ": its checksum differs"));
  return file;
}

}  // namespace belfry::internal

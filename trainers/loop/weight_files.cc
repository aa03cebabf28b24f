#include "belfry/trainers/loop/weight_files.h"

#include <re2/re2.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/hub.h"
#include "belfry/formats/npz.h"
#include "belfry/formats/safetensors_internal.h"
#include "belfry/formats/torch_file.h"
#include "belfry/trainers/loop/checkpoint.h"
#include "belfry/trainers/loop/checkpoint_internal.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr int64_t kMaxIndexBytes = 100'000'000;
constexpr int kMaxIndexDepth = 16;

// Filled up with zeros.
std::string StartOf(const fs::path& path, size_t bytes) {
  std::string start(bytes, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start;
}

// Whether a file that fails its checksum must be taken for damaged. Python's safetensors keeps the
// entry when it saves the file again, but in an order of its own, where we put it first and sort
// the rest. Damage to a byte spoils an entry, and moves none.
bool IsStillOurs(const fs::path& path, const std::map<std::string, std::string>& metadata) {
  constexpr size_t kMaxMetadataBytes = 1 << 20;
  static const LazyRE2 kChecksum = {"crc32c:[0-9a-f]{8}"};
  const auto is_checksum = [](const auto& entry) {
    return RE2::FullMatch(entry.second, *kChecksum);
  };
  const auto checksum = metadata.find("checksum");
  if (checksum == metadata.end()) return std::ranges::any_of(metadata, is_checksum);
  if (!is_checksum(*checksum)) return metadata.contains(kCheckpointKey);

  const std::string start = StartOf(path, kMaxMetadataBytes);
  size_t last = start.find(R"({"__metadata__":{"checksum":)");
  if (last != sizeof(uint64_t)) return false;
  for (const char* key : {kCheckpointKey, "data_position", "seed", "step"}) {
    const size_t place = start.find(absl::StrCat("\"", key, "\":\""));
    if (place != std::string::npos && place < std::exchange(last, place)) return false;
  }
  return true;
}

absl::StatusOr<Paths> ShardsOfIndex(const fs::path& index) {
  BELFRY_ASSIGN_OR_RETURN(const std::string text, ReadFile(index, kMaxIndexBytes));
  const auto within_depth = [](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
    return depth <= kMaxIndexDepth;
  };
  const auto json = nlohmann::json::parse(text, within_depth, /*allow_exceptions=*/false);
  const auto map = json.find("weight_map");
  if (map == json.end() || !map->is_object()) {
    return Invalid(index.string(), " is not an index of shards, which is JSON with a weight_map");
  }
  std::set<fs::path> shards;
  for (const auto& [array, shard] : map->items()) {
    const fs::path name = shard.is_string() ? shard.get<std::string>() : "";
    if (name.empty() || name != name.filename()) {
      return Invalid(index.string(), " must give for ", Quoted(array),
                     " the name of a file beside it");
    }
    shards.insert(index.parent_path() / name);
  }
  return Paths(shards.begin(), shards.end());
}

// All of them if the name is like model-00001-of-00002.safetensors, and otherwise the file itself.
Paths ShardsBeside(const fs::path& file) {
  static const LazyRE2 kShard = {R"((.*)-\d{5}-of-(\d{5})\.safetensors)"};
  std::string stem;
  int count = 0;
  if (!RE2::FullMatch(file.filename().string(), *kShard, &stem, &count) || count == 0)
    return {file};
  Paths shards;
  for (int i = 1; i <= count; ++i) {
    shards.push_back(file.parent_path() /
                     absl::StrFormat("%s-%05d-of-%05d.safetensors", stem, i, count));
  }
  return shards;
}

absl::StatusOr<Paths> FilesOf(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) {
    return path.extension() == ".json" ? ShardsOfIndex(path) : ShardsBeside(path);
  }
  std::set<Paths> models;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (entry.path().extension() == ".safetensors") models.insert(ShardsBeside(entry.path()));
  }
  if (models.size() == 1) return *models.begin();
  return absl::FailedPreconditionError(absl::StrCat(
      path.string(), models.empty() ? " holds no checkpoint and no other safetensors file"
                                    : " holds several safetensors files; name the one to load"));
}

absl::Status AddArrays(const fs::path& path, StoredArrays& arrays) {
  TensorFile file;
  UnsupportedArrays unsupported;
  const std::string start = StartOf(path, 512);
  if (StartsLikeTorchFile(start)) {
    BELFRY_ASSIGN_OR_RETURN(file.tensors, ReadTorchFile(path));
  } else if (start.starts_with("PK\3\4")) {
    BELFRY_ASSIGN_OR_RETURN(file.tensors, ReadNpz(path, &unsupported));
  } else {
    BELFRY_ASSIGN_OR_RETURN(file, ReadVerifiedSafetensors(path, &unsupported));
  }
  StoredArrays own(file.tensors.begin(), file.tensors.end());
  for (const auto& [name, reason] : unsupported) own.emplace(name, Invalid(reason));
  arrays.merge(own);
  if (own.empty()) return absl::OkStatus();
  return Invalid(path.string(), " holds ", Quoted(own.begin()->first), ", as another shard does");
}

}  // namespace

absl::StatusOr<TensorFile> ReadVerifiedSafetensors(const fs::path& path,
                                                   UnsupportedArrays* unsupported) {
  absl::StatusOr<TensorFile> verified = ReadChecksummedSafetensors(path);
  if (verified.ok()) return verified;
  BELFRY_ASSIGN_OR_RETURN(TensorFile file, ReadSafetensors(path, unsupported));
  if (!IsStillOurs(path, file.metadata)) return file;
  return absl::Status(
      verified.status().code(),
      absl::StrCat(verified.status().message(), ". If another program changed it on ",
                   "purpose, that must drop the metadata entry \"checksum\"."));
}

absl::StatusOr<StoredArrays> ReadWeightFiles(const fs::path& path) {
  BELFRY_ASSIGN_OR_RETURN(const fs::path local, LocalFile(path));
  BELFRY_ASSIGN_OR_RETURN(const Paths files, FilesOf(local));
  StoredArrays arrays;
  for (const fs::path& file : files) {
    BELFRY_ASSIGN_OR_RETURN(const fs::path shard,
                            IsOnHub(path) ? LocalFile(BesideOnHub(path, file.filename())) : file);
    BELFRY_RETURN_IF_ERROR(AddArrays(shard, arrays));
  }
  return arrays;
}

}  // namespace belfry::internal

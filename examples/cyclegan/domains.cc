#include "belfry/examples/cyclegan/domains.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_join.h"

namespace examples {
namespace {

namespace fs = std::filesystem;

using namespace belfry;

constexpr const char* kTestWords[] = {"test", "val",  "valid",  "validation",
                                      "dev",  "eval", "testing"};

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

// The domains that `root` holds: as trainA and trainB, or as folders in it or in its folder train.
std::vector<std::string> DomainsIn(const fs::path& root) {
  std::vector<std::string> names;
  std::vector<std::string> joined_to_train;
  std::error_code ignored;
  for (const fs::path& path :
       fs::directory_iterator(IsFolder(root / "train") ? root / "train" : root, ignored)) {
    const std::string name = path.filename();
    if (!IsFolder(path) || name.starts_with('.') || name == "__MACOSX") continue;
    names.push_back(name);
    if (name.starts_with("train") && name != "train") joined_to_train.push_back(name.substr(5));
  }
  if (joined_to_train.size() == 2) names = joined_to_train;
  std::ranges::sort(names);
  return names;
}

// Empty if there is none.
fs::path FolderOf(const fs::path& root, const std::string& part, const std::string& domain) {
  if (IsFolder(root / (part + domain))) return root / (part + domain);
  return IsFolder(root / part / domain) ? root / part / domain : fs::path();
}

absl::StatusOr<DataFlow> OpenFolder(const fs::path& root, const std::string& domain,
                                    DatasetOptions options) {
  options.labels = LabelUse::kIgnore;
  fs::path folder = FolderOf(root, "train", domain);
  if (folder.empty()) folder = root / domain;
  for (const char* part : kTestWords) {
    const fs::path test = FolderOf(root, part, domain);
    if (test.empty()) continue;
    const bool is_test = options.split == DataSplit::kTest;
    options.holdout = is_test ? 1 : 0;
    if (is_test) folder = test;
    break;
  }
  BELFRY_ASSIGN_OR_RETURN(const Dataset data, OpenDataset(folder, options));
  return data.samples;
}

absl::StatusOr<std::vector<DataFlow>> OpenClasses(const fs::path& path,
                                                  const std::vector<int64_t>& labels,
                                                  DatasetOptions options) {
  options.labels = LabelUse::kRequire;
  BELFRY_ASSIGN_OR_RETURN(const Dataset data, OpenDataset(path, options));
  std::vector<std::vector<int64_t>> positions(labels.size());
  for (int64_t i = 0; i < data.samples.size(); ++i) {
    BELFRY_ASSIGN_OR_RETURN(const FlowEntry entry, data.samples.Get(i));
    for (size_t side = 0; entry.value && side < labels.size(); ++side) {
      if ((*entry.value)[1].At(0) == labels[side]) positions[side].push_back(i);
    }
  }
  std::vector<DataFlow> sides;
  for (size_t side = 0; side < labels.size(); ++side) {
    if (positions[side].empty())
      return Invalid(path.string(), " has no picture with the label ", labels[side]);
    sides.push_back(data.samples.Select(positions[side]).Map([](const Datapoint& sample) {
      return Datapoint{sample[0]};
    }));
  }
  return sides;
}

}  // namespace

Domains ReadDomains(const Config& config) {
  Domains domains{config.Texts("folders", {}), config.Integers("labels", {0, 1}, {0})};
  if (!domains.folders.empty() && domains.folders.size() != 2)
    config.Refuse("folders", "must name two folders");
  if (domains.labels.size() != 2) config.Refuse("labels", "must be two");
  return domains;
}

absl::StatusOr<Dataset> UnpairedSamples(const DataRequest& request, const Domains& domains,
                                        const ImageFormat& format) {
  if (request.path.empty())
    return Invalid("two folders of pictures are needed; name the one around them with --data");
  DatasetOptions options = request.options;
  options.format = format;
  options.format.fit = request.options.format.fit;
  std::vector<std::string> names =
      domains.folders.empty() ? DomainsIn(request.path) : domains.folders;
  std::vector<DataFlow> sides;
  if (names.empty()) {
    BELFRY_ASSIGN_OR_RETURN(sides, OpenClasses(request.path, domains.labels, options));
    for (const int64_t label : domains.labels) names.push_back(absl::StrCat("the label ", label));
  } else if (names.size() != 2) {
    return Invalid(request.path.string(), " must hold two folders of pictures, but has ",
                   absl::StrJoin(names, ", "), "; name two with the key folders");
  }
  while (sides.size() < 2) {
    BELFRY_ASSIGN_OR_RETURN(const DataFlow side,
                            OpenFolder(request.path, names[sides.size()], options));
    sides.push_back(request.cache_bytes > 0 ? side.Cache(request.cache_bytes / 2) : side);
  }
  return Dataset{
      .samples = DataFlow::Zip(
          {sides[0], options.split == DataSplit::kTrain ? sides[1].Shuffle() : sides[1]}),
      .description = absl::StrCat(sides[0].size(), " pictures of ", names[0], " and ",
                                  sides[1].size(), " of ", names[1])};
}

}  // namespace examples

// Which samples are for training, and which for testing.
#ifndef BELFRY_DATA_SPLITS_H_
#define BELFRY_DATA_SPLITS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/data/data_record.h"
#include "belfry/data/dataset.h"

namespace belfry::internal {

// In any case.
bool IsAmongWords(std::string_view name, std::span<const std::string_view> words);

// The words for a test part, the preferred one first.
inline constexpr std::string_view kTestWords[] = {"val",  "valid", "validation", "dev",
                                                  "eval", "test",  "testing"};

// Whether it is one of those, in any case.
bool IsTestName(std::string_view name);
// The same, or "train" or "training".
bool IsSplitName(std::string_view name);

struct SplitNames {
  std::string train;
  std::string test;

  const std::string& Of(DataSplit split) const { return split == DataSplit::kTrain ? train : test; }
};

// Two of `names` that differ only in a word for training and one for testing, such as "train2017"
// and "val2017". On its own, "train" may be a class of vehicles. Several such pairs are an error.
absl::StatusOr<std::optional<SplitNames>> FindSplitNames(std::span<const std::string> names,
                                                         const DataContext& context);

// The positions of `split`, if `parts`, which has a name for each sample, holds such a pair.
absl::StatusOr<std::optional<std::vector<int64_t>>> PositionsInPart(
    std::span<const std::string_view> parts, DataSplit split, const DataContext& context);

// The name of the folder at that depth, from 0; empty if the path has fewer.
std::string_view FolderAt(std::string_view path, int depth);

absl::Status CheckShare(double share);

// That part of samples that have no parts of their own. The held-out ones are chosen once, by their
// names. A missing test part is FailedPrecondition.
absl::StatusOr<DataFlow> HoldOutShare(const DataFlow& samples, double share, DataSplit split,
                                      DataContext& context);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_SPLITS_H_

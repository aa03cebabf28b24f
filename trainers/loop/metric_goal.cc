#include "belfry/trainers/loop/metric_goal.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace belfry::internal {
namespace {

constexpr std::string_view kFalling[] = {"loss", "cost", "error", "distance", "perplexity",
                                         "l1",   "l2",   "mae",   "mse",      "rmse"};
constexpr std::string_view kRising[] = {"accuracy", "acc", "psnr", "ssim",      "iou",   "miou",
                                        "dice",     "f1",  "auc",  "precision", "recall"};
constexpr std::string_view kReversing[] = {"neg", "negative", "minus", "inv", "inverse"};

}  // namespace

std::optional<bool> IsHigherBetter(std::string_view metric) {
  const std::vector<std::string> words = absl::StrSplit(
      absl::AsciiStrToLower(absl::StripSuffix(metric, "/average")), absl::ByAnyChar("/_-. "));
  if (std::ranges::find_first_of(words, kReversing) != words.end()) return std::nullopt;
  if (std::ranges::count(kFalling, words.back()) > 0) return false;
  if (std::ranges::count(kRising, words.back()) > 0) return true;
  return std::nullopt;
}

}  // namespace belfry::internal

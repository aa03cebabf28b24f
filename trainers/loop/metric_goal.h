// Which way a metric improves, as far as its name tells.
#ifndef BELFRY_TRAINERS_LOOP_METRIC_GOAL_H_
#define BELFRY_TRAINERS_LOOP_METRIC_GOAL_H_

#include <optional>
#include <string_view>

namespace belfry::internal {

// By the last word, as in "test/top1_error" or "g_loss/average". Nothing unless that is one of the
// field's usual metrics, and no other word turns it round. docs/training.md lists the words.
std::optional<bool> IsHigherBetter(std::string_view metric);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_METRIC_GOAL_H_

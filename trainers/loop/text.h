// How the training loop writes numbers and lists.
#ifndef BELFRY_TRAINERS_LOOP_TEXT_H_
#define BELFRY_TRAINERS_LOOP_TEXT_H_

#include <span>
#include <string>

namespace belfry::internal {

// The shortest text that reads back as the same double.
std::string ExactNumber(double value);

// As in "4:05" and "2:04:05".
std::string ClockTime(double seconds);

// The first few with `separator` between them, and how many more there are.
std::string FirstFew(std::span<const std::string> items, const std::string& separator = ", ");

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_TEXT_H_

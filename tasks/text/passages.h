// From a text file to the samples of a model of bytes.
#ifndef BELFRY_TASKS_TEXT_PASSAGES_H_
#define BELFRY_TASKS_TEXT_PASSAGES_H_

#include <string_view>

#include "belfry/tasks/text/text_task.h"

namespace belfry::internal {

// What a model sees before the first byte.
inline constexpr char kStartOfText = '\n';

// As i32.
Tensor NumbersOf(std::string_view bytes);

// The text is cut into passages, which are held out whole, and those into windows. Each byte is a
// target once.
absl::StatusOr<Dataset> WindowsOfText(const DataRequest& request, const TextOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_TEXT_PASSAGES_H_

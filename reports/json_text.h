// Pieces of the JSON that the subcommands print.
#ifndef BELFRY_REPORTS_JSON_TEXT_H_
#define BELFRY_REPORTS_JSON_TEXT_H_

#include <span>
#include <string>
#include <string_view>

#include "belfry/base/shape.h"

namespace belfry::internal {

// Names in graphs and checkpoints are UTF-8; any other text has its bytes escaped.
std::string JsonText(std::string_view text);
// null for a NaN or an infinity.
std::string JsonNumber(double value);
// The fields "name", "dtype" and "shape", with null for an unknown size.
std::string JsonTensorFields(std::string_view name, const TensorType& type);
// With each item on a line of its own.
std::string JsonList(std::span<const std::string> items);

}  // namespace belfry::internal

#endif  // BELFRY_REPORTS_JSON_TEXT_H_

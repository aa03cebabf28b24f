// Showing users' text on a terminal as text.
#ifndef BELFRY_BASE_PRINTABLE_H_
#define BELFRY_BASE_PRINTABLE_H_

#include <string>
#include <string_view>

namespace belfry::internal {

// Spells out, as in \x1b, each byte that is not UTF-8 or is part of a character that a terminal
// would obey: controls, and the marks that reverse the direction of text. Line ends and tabs stay.
std::string Printable(std::string_view text);

// The same for a name, whose line ends and tabs are spelt out too.
std::string PrintableName(std::string_view name);

}  // namespace belfry::internal

#endif  // BELFRY_BASE_PRINTABLE_H_

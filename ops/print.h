// Looking at a value while a graph runs.
#ifndef BELFRY_OPS_PRINT_H_
#define BELFRY_OPS_PRINT_H_

#include <string>

#include "belfry/graph/builder.h"

namespace belfry {

// Has the value of `x`. Each run that needs the result logs the label, the type and the first few
// elements.
Output Print(Input x, std::string label);
Layer Print(std::string label);

}  // namespace belfry

#endif  // BELFRY_OPS_PRINT_H_

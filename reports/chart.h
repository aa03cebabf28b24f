// Curves over the steps of runs, as SVG.
#ifndef BELFRY_REPORTS_CHART_H_
#define BELFRY_REPORTS_CHART_H_

#include <span>
#include <string>
#include <vector>

namespace belfry::internal {

struct CurvePoint {
  double step = 0;
  double value = 0;  // Where it is not finite, the curve has a gap.
};
using Curve = std::vector<CurvePoint>;

// Curve i has the CSS class "run<i>", and may be null. One of more than some hundred points shows
// the means of equal stretches.
std::string ChartOf(std::span<const Curve* const> curves);

}  // namespace belfry::internal

#endif  // BELFRY_REPORTS_CHART_H_

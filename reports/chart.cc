#include "belfry/reports/chart.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace belfry::internal {
namespace {

constexpr size_t kMaxPoints = 300;
constexpr size_t kMaxDots = 40;
constexpr double kLargest = 1e300;  // Leaves room for a difference.

// Maps values to the coordinates from `from` to `to`.
struct Axis {
  double from;
  double to;
  double low = std::numeric_limits<double>::infinity();
  double high = -low;

  void Include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  // Gives a range of one value a width, which four digits can show.
  void Open() {
    if (low > high) low = high = 0;
    const double size = std::max(std::abs(low), std::abs(high));
    if (high - low > std::max(size * 4e-3, 1e-30)) return;
    const double room = size > 1e-30 ? size / 100 : 1;
    low -= room;
    high += room;
  }
  double operator()(double value) const {
    return from + (to - from) * ((value - low) / (high - low));
  }

  // Two to five multiples of 1, 2 or 5 times a power of ten.
  std::vector<double> Ticks() const {
    double unit = std::pow(10, std::floor(std::log10((high - low) / 5)));
    for (const double factor : {2.0, 2.5, 2.0}) {
      if ((high - low) / unit > 5) unit *= factor;
    }
    std::vector<double> ticks;
    const double first = std::ceil(low / unit);
    for (int i = 0; (first + i) * unit <= high; ++i) ticks.push_back((first + i) * unit);
    return ticks;
  }
};

Curve Thinned(const Curve& curve) {
  Curve means;
  const size_t parts = std::min(curve.size(), kMaxPoints);
  for (size_t part = 0; part < parts; ++part) {
    const size_t begin = curve.size() * part / parts;
    const size_t end = curve.size() * (part + 1) / parts;
    CurvePoint& mean = means.emplace_back();
    for (size_t i = begin; i < end; ++i) {
      mean.step += curve[i].step / static_cast<double>(end - begin);
      mean.value += curve[i].value / static_cast<double>(end - begin);
    }
  }
  return means;
}

bool IsShown(const CurvePoint& point) {
  return std::abs(point.value) < kLargest && std::abs(point.step) < kLargest;
}

}  // namespace

std::string ChartOf(std::span<const Curve* const> curves) {
  Axis x{58, 388};
  Axis y{166, 10};
  std::vector<Curve> thinned;
  for (const Curve* const curve : curves) {
    for (const CurvePoint& point :
         thinned.emplace_back(curve != nullptr ? Thinned(*curve) : Curve())) {
      if (!IsShown(point)) continue;
      x.Include(point.step);
      y.Include(point.value);
    }
  }
  x.Include(0);
  x.Open();
  y.Open();
  std::string svg = R"(<svg viewBox="0 0 410 190" role="img">)";
  for (const double tick : y.Ticks()) {
    absl::StrAppendFormat(
        &svg,
        R"(<path class="grid" d="M58 %.1fH388"/><text x="53" y="%.1f" text-anchor="end">%.4g</text>)",
        y(tick), y(tick) + 4, tick + 0.0);
  }
  for (const double tick : x.Ticks()) {
    absl::StrAppendFormat(&svg, R"(<text x="%.1f" y="184" text-anchor="middle">%.8g</text>)",
                          x(tick), tick + 0.0);
  }
  for (size_t run = 0; run < thinned.size(); ++run) {
    std::string line;
    std::string dots;
    bool is_drawing = false;
    for (const CurvePoint& point : thinned[run]) {
      if (IsShown(point)) {
        absl::StrAppendFormat(&line, "%c%.1f %.1f", is_drawing ? 'L' : 'M', x(point.step),
                              y(point.value));
        if (!is_drawing || thinned[run].size() <= kMaxDots)
          absl::StrAppendFormat(&dots, "M%.1f %.1fh0", x(point.step), y(point.value));
      }
      is_drawing = IsShown(point);
    }
    absl::StrAppendFormat(&svg, R"(<path class="run%d" d="%s"/><path class="run%d dots" d="%s"/>)",
                          run, line, run, dots);
  }
  return svg + "</svg>";
}

}  // namespace belfry::internal

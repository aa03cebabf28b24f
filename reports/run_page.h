// One page of HTML about some runs, which needs no other file and no script.
#ifndef BELFRY_REPORTS_RUN_PAGE_H_
#define BELFRY_REPORTS_RUN_PAGE_H_

#include <map>
#include <string>
#include <vector>

#include "belfry/reports/chart.h"

namespace belfry::internal {

// All of its text may be any bytes.
struct RunSummary {
  struct Sample {
    std::string file_name;
    bool is_png = false;  // Or else text.
    std::string content;
  };

  std::string name;
  std::map<std::string, std::string> config;  // By key.
  std::map<std::string, Curve> curves;
  std::vector<Sample> samples;  // The newest last.
};

// Of several runs, it shows the curves together, and the keys that differ.
std::string RunPage(const std::vector<RunSummary>& runs);

// Whether that wrote it.
bool IsRunPage(std::string_view html);

}  // namespace belfry::internal

#endif  // BELFRY_REPORTS_RUN_PAGE_H_

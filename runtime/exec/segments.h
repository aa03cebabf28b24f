// Cuts a plan's global order into the pieces that each device is handed at once.
#ifndef BELFRY_RUNTIME_EXEC_SEGMENTS_H_
#define BELFRY_RUNTIME_EXEC_SEGMENTS_H_

#include <map>
#include <vector>

#include "belfry/runtime/plan/plan.h"

namespace belfry::internal {

// Steps of one device that wait for others only before the first, and are waited for only after the
// last. On a CPU each step is one. A device that queues its work gets as few as can be.
struct Segment {
  std::vector<int> steps;
  std::map<int, int> awaited;  // For other devices, the index of a segment.
  bool is_awaited = false;
  // Whether a step may refuse its data. No later step of the segment writes a variable.
  bool may_refuse = false;
};

// By device. A segment waits only for those that ended before it began, so there is no circle.
// The copies of feeds are in none: they come before all.
std::vector<std::vector<Segment>> CutIntoSegments(const Plan& plan, const DeviceSet& devices);

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_EXEC_SEGMENTS_H_

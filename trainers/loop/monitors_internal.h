// What only Belfry itself needs of monitors.h.
#ifndef BELFRY_TRAINERS_LOOP_MONITORS_INTERNAL_H_
#define BELFRY_TRAINERS_LOOP_MONITORS_INTERNAL_H_

#include "belfry/trainers/loop/monitors.h"

namespace belfry::internal {

// As in "1520 images/s  1:05 left".
std::string DescribeThroughput(const Throughput& throughput);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_MONITORS_INTERNAL_H_

// Where the time of some runs went.
#ifndef BELFRY_RUNTIME_PROFILE_H_
#define BELFRY_RUNTIME_PROFILE_H_

#include <string>
#include <vector>

#include "belfry/base/device_name.h"

namespace belfry {

// One execution of one kernel. Times are in seconds, from the start of the profile.
struct KernelTime {
  std::string node;  // The last, if several were fused.
  std::string op;    // With its sizes.
  DeviceName device;
  double flops = 0;  // Of a convolution, those of the direct algorithm.
  double ready = 0;  // When the device turned to it, and began to wait for others.
  double begin = 0;
  double end = 0;
};

using Profile = std::vector<KernelTime>;

}  // namespace belfry

#endif  // BELFRY_RUNTIME_PROFILE_H_

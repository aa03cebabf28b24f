// Choosing the devices that use a trained model, and opening any.
#ifndef BELFRY_JOBS_JOB_DEVICES_H_
#define BELFRY_JOBS_JOB_DEVICES_H_

#include <vector>

#include "belfry/config/config_tree.h"
#include "belfry/runtime/session.h"

namespace belfry::internal {

// Those that an override names, or else a GPU if there is one. It takes the key "devices" out of
// `overrides`: in a job it would set the number of towers.
absl::StatusOr<DeviceList> ChooseDevices(std::vector<Override>& overrides);

// One that is absent is a wrong call; a lack of memory or threads is not.
absl::Status OpenDevices(Session& session);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_JOB_DEVICES_H_

#include "belfry/jobs/job_devices.h"

#include <algorithm>

#include "belfry/backends/gpu_count.h"
#include "belfry/base/status.h"
#include "belfry/config/config.h"
#include "belfry/config/config_document.h"
#include "belfry/config/wrong_call.h"

namespace belfry::internal {

absl::StatusOr<DeviceList> ChooseDevices(std::vector<Override>& overrides) {
  const auto names_devices = [](const Override& one) { return one.path == "devices"; };
  ConfigNode given{.kind = ConfigNode::Kind::kSection};
  for (const Override& one : overrides) {
    if (names_devices(one)) BELFRY_RETURN_IF_ERROR(WrongCall(ApplyOverride(one, given)));
  }
  std::erase_if(overrides, names_devices);
  ConfigDocument document(std::move(given));
  DeviceList devices;
  for (const std::string& text : Config(document).Texts("devices", {})) {
    const absl::StatusOr<DeviceName> device = DeviceName::Parse(text);
    BELFRY_RETURN_IF_ERROR(WrongCall(WithContext(device.status(), "--devices")));
    devices.push_back(*device);
  }
  BELFRY_RETURN_IF_ERROR(WrongCall(document.Check()));
  if (!devices.empty()) return devices;
  const absl::StatusOr<int> gpus = FindGpus();
  if (!gpus.ok())
    return WrongCall(Invalid(gpus.status().message(), "; --devices cpu:0 does without it"));
  return DeviceList{*gpus > 0 ? DeviceName{"gpu", 0} : Cpu(0)};
}

absl::Status OpenDevices(Session& session) {
  const absl::Status status = session.Initialize();
  return absl::IsResourceExhausted(status) || absl::IsInternal(status) ? status : WrongCall(status);
}

}  // namespace belfry::internal

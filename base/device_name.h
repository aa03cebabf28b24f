// Names of devices, such as "cpu:0" and "gpu:3".
#ifndef BELFRY_BASE_DEVICE_NAME_H_
#define BELFRY_BASE_DEVICE_NAME_H_

#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace belfry {

struct DeviceName {
  static constexpr int kMaxIndex = 1023;

  std::string kind = "cpu";
  int index = 0;

  static absl::StatusOr<DeviceName> Parse(std::string_view text);
  std::string ToString() const;

  friend bool operator==(const DeviceName&, const DeviceName&) = default;
  friend std::strong_ordering operator<=>(const DeviceName&, const DeviceName&) = default;

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const DeviceName& name) {
    sink.Append(name.ToString());
  }
};

using DeviceList = std::vector<DeviceName>;

inline DeviceName Cpu(int index) { return {"cpu", index}; }

// cpu:0 to cpu:<count - 1>.
DeviceList CpuDevices(int count);

// Reads "cpu:0,cpu:1". A device may be named more than once.
absl::StatusOr<DeviceList> ParseDeviceList(std::string_view text);

}  // namespace belfry

#endif  // BELFRY_BASE_DEVICE_NAME_H_

#include "belfry/base/device_name.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "belfry/base/status.h"

namespace belfry {

absl::StatusOr<DeviceName> DeviceName::Parse(std::string_view text) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(absl::StripAsciiWhitespace(text), absl::MaxSplits(':', 1));
  DeviceName name{absl::AsciiStrToLower(parts.first)};
  if (name.kind.empty() || !std::ranges::all_of(name.kind, absl::ascii_isalpha) ||
      !absl::SimpleAtoi(parts.second, &name.index) || name.index < 0 || name.index > kMaxIndex) {
    return Invalid("\"", absl::CHexEscape(text),
                   "\" is not a device; write a kind and a number up to ", kMaxIndex,
                   ", as in cpu:0");
  }
  return name;
}

std::string DeviceName::ToString() const { return absl::StrCat(kind, ":", index); }

DeviceList CpuDevices(int count) {
  DeviceList devices;
  for (int i = 0; i < count; ++i) devices.push_back(Cpu(i));
  return devices;
}

absl::StatusOr<DeviceList> ParseDeviceList(std::string_view text) {
  DeviceList devices;
  for (const std::string_view part : absl::StrSplit(text, ',')) {
    BELFRY_ASSIGN_OR_RETURN(devices.emplace_back(), DeviceName::Parse(part));
  }
  return devices;
}

}  // namespace belfry

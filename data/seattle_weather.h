// A small real table: NOAA's daily weather in Seattle from 2012 to 2015, in the public domain.
#ifndef BELFRY_DATA_SEATTLE_WEATHER_H_
#define BELFRY_DATA_SEATTLE_WEATHER_H_

#include <filesystem>

#include "absl/status/statusor.h"

namespace belfry::internal {

// The CSV file, which is fetched into the cache folder on first use.
absl::StatusOr<std::filesystem::path> SeattleWeatherFile();

}  // namespace belfry::internal

#endif  // BELFRY_DATA_SEATTLE_WEATHER_H_

#include "belfry/data/seattle_weather.h"

#include "belfry/data/fetch.h"

namespace belfry::internal {

absl::StatusOr<std::filesystem::path> SeattleWeatherFile() {
  return FetchOneFile(
      {.title = "Seattle's weather",
       .files = {{"seattle-weather.csv", 47838, 0x32929be2}},
       .debian_package = "python3-vega-datasets",
       .debian_folder = "/usr/lib/python3/dist-packages/vega_datasets/_data",
       .publisher_url =
           "https://github.com/altair-viz/vega_datasets/raw/v0.9.0/vega_datasets/_data/",
       .suffix = ""},
      "seattle-weather");
}

}  // namespace belfry::internal

#include "belfry/data/photographs.h"

#include "belfry/data/fetch.h"

namespace belfry {

absl::StatusOr<std::filesystem::path> PhotographsFolder() {
  const internal::PublicDataset dataset = {
      .title = "MATE's nature photographs",
      .files = {{"Aqua.jpg", 200353, 0x4d9da9b4},
                {"Blinds.jpg", 1157513, 0xa7ea7866},
                {"Dune.jpg", 1021283, 0x1b0f0638},
                {"FreshFlower.jpg", 80905, 0xee9ba3a7},
                {"Garden.jpg", 264831, 0x33a1cf12},
                {"GreenMeadow.jpg", 183377, 0x59901a8b},
                {"LadyBird.jpg", 351588, 0x94d25278},
                {"RainDrops.jpg", 1242241, 0x7b61d3ec},
                {"Storm.jpg", 695070, 0x43da75ab},
                {"TwoWings.jpg", 881400, 0x85dc67aa},
                {"Wood.jpg", 525520, 0xf2144fbb},
                {"YellowFlower.jpg", 267440, 0x9a2fa4cc}},
      .debian_package = "mate-backgrounds",
      .debian_folder = "/usr/share/backgrounds/mate/nature",
      .publisher_url = "https://github.com/mate-desktop/mate-backgrounds/raw/v1.26.0/nature/",
      .suffix = ""};
  return internal::FetchIntoCache(dataset, "photographs");
}

}  // namespace belfry

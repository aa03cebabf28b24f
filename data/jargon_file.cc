#include "belfry/data/jargon_file.h"

#include "belfry/data/fetch.h"

namespace belfry::internal {

absl::StatusOr<std::filesystem::path> JargonFile() {
  return FetchOneFile({.title = "the Jargon File",
                       .files = {{"jargon.txt", 1681817, 0xc7696124}},
                       .debian_package = "jargon-text",
                       .debian_folder = "/usr/share/doc/jargon-text"},
                      "jargon-file");
}

}  // namespace belfry::internal

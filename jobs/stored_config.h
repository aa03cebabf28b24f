// The configuration that a graph holds: its paths, and which of its keys may still change.
#ifndef BELFRY_JOBS_STORED_CONFIG_H_
#define BELFRY_JOBS_STORED_CONFIG_H_

#include <filesystem>
#include <string>
#include <vector>

#include "belfry/config/config_document.h"
#include "belfry/jobs/stored_job.h"

namespace belfry::internal {

// A graph is made to be shared, so of an absolute path it gets only the last part.
ConfigNode WithShortPaths(ConfigNode config);
// A graph's configuration, with its paths in full if the config.yaml beside `graph_file` has them.
ConfigNode WithLocalPaths(ConfigNode stored, const std::filesystem::path& graph_file);

// Puts the keys that the stored configuration has in `section` in force, but for those that are
// already, and those that may change.
void KeepStoredKeys(const StoredJob& stored, std::vector<std::string> section,
                    ConfigDocument& document);

// Puts the absent model's keys in force, and refuses changes to what is built into the graph.
void HoldToStoredConfig(const StoredJob& stored, ConfigDocument& document);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_STORED_CONFIG_H_

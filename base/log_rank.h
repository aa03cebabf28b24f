// Logging in a job of several processes.
#ifndef BELFRY_BASE_LOG_RANK_H_
#define BELFRY_BASE_LOG_RANK_H_

#include <string_view>

namespace belfry::internal {

// From now on, in any process but rank 0, Log() is silent and LogAsRank() names the rank.
void SetLogRank(int rank);
int LogRank();
// For what only this process can know.
void LogAsRank(std::string_view message);

}  // namespace belfry::internal

#endif  // BELFRY_BASE_LOG_RANK_H_

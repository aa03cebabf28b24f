// Stands in for libcuda and NCCL. It computes nothing, notes the calls that tests ask about, and
// misbehaves as these variables of the environment say:
//
//   STAND_IN_INIT      what cuInit returns
//   STAND_IN_VERSION   the driver's, 13000 by default
//   STAND_IN_CARD      the name of another variable, whose value tells one card from another
//   STAND_IN_NCCL      "connecting" or "launching", which then never ends, or "failing"
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>
#include <string_view>

namespace {

constexpr int kSystemError = 2;
constexpr int kInProgress = 7;

std::mutex mutex;
std::string calls;
std::atomic<bool> has_launched;

int Note(const std::string& call) {
  const std::lock_guard lock(mutex);
  calls += call + "\n";
  return 0;
}

const char* Variable(const char* name, const char* fallback = "") {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

// The head of ncclConfig_t.
struct Config {
  size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
};
struct UniqueId {
  char bytes[128];
};

}  // namespace

#define SUCCEEDS(name) \
  int name() { return 0; }
#define IS_NOTED(name) \
  int name() { return Note(#name); }
#define GIVES(name, value) \
  int name(int* result) {  \
    *result = value;       \
    return 0;              \
  }
#define MAKES_A_HANDLE(name) \
  int name(void** handle) {  \
    *handle = &calls;        \
    return 0;                \
  }

extern "C" {

// Gives the calls since the last time.
const char* TakeCalls() {
  static std::string taken;
  const std::lock_guard lock(mutex);
  taken = std::move(calls);
  calls.clear();
  return taken.c_str();
}

int cuInit() { return std::stoi(Variable("STAND_IN_INIT", "0")); }
GIVES(cuDriverGetVersion, std::stoi(Variable("STAND_IN_VERSION", "13000")))
GIVES(cuDeviceGetCount, 1)
GIVES(cuDeviceGet, 0)
GIVES(cuDeviceGetAttribute, 9)
int cuDeviceGetUuid_v2(char* uuid) {
  std::strncpy(uuid, Variable(Variable("STAND_IN_CARD")), 15);
  return 0;
}
MAKES_A_HANDLE(cuDevicePrimaryCtxRetain)
MAKES_A_HANDLE(cuEventCreate)
MAKES_A_HANDLE(cuGraphInstantiateWithFlags)
MAKES_A_HANDLE(cuStreamCreate)
IS_NOTED(cuGraphLaunch)
IS_NOTED(cuGraphUpload)
SUCCEEDS(cuCtxEnablePeerAccess)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuDeviceGetName)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuEventElapsedTime)
SUCCEEDS(cuEventQuery)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuGetErrorString)
SUCCEEDS(cuGraphDestroy)
SUCCEEDS(cuGraphExecDestroy)
SUCCEEDS(cuLaunchKernel)
SUCCEEDS(cuMemAlloc_v2)
SUCCEEDS(cuMemFreeHost)
SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuMemGetInfo_v2)
SUCCEEDS(cuMemHostAlloc)
SUCCEEDS(cuMemcpyAsync)
SUCCEEDS(cuMemsetD8Async)
SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuStreamBeginCapture_v2)
SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuStreamEndCapture)
SUCCEEDS(cuStreamQuery)
SUCCEEDS(cuStreamWaitEvent)

int ncclCommInitRankConfig(void** communicator, int /*ranks*/, UniqueId /*id*/, int /*rank*/,
                           const Config* config) {
  *communicator = &calls;
  has_launched = false;
  Note(config->blocking == 0 ? "a communicator that does not block" : "a blocking communicator");
  return kInProgress;
}
int ncclCommGetAsyncError(void* /*communicator*/, int* state) {
  const std::string_view mood = Variable("STAND_IN_NCCL");
  const bool is_stuck = mood == "connecting" || (mood == "launching" && has_launched);
  *state = mood == "failing" ? kSystemError : is_stuck ? kInProgress : 0;
  return 0;
}
int ncclReduce(const void* from, void* to, size_t count, int /*type*/, int /*op*/, int root) {
  has_launched = true;
  return Note("ncclReduce of " + std::to_string(count) + " to " + std::to_string(root) +
              (from == to ? " in place" : ""));
}
int ncclBroadcast(const void* from, void* to, size_t count, int /*type*/, int root) {
  has_launched = true;
  return Note("ncclBroadcast of " + std::to_string(count) + " from " + std::to_string(root) +
              (from == to ? " in place" : ""));
}
int ncclGroupEnd() { return kInProgress; }
const char* ncclGetErrorString() { return "a system error"; }
const char* ncclGetLastError() { return "The peer closed its socket"; }
IS_NOTED(ncclCommAbort)
SUCCEEDS(ncclAllReduce)
SUCCEEDS(ncclGetUniqueId)
SUCCEEDS(ncclGetVersion)
SUCCEEDS(ncclGroupStart)

}  // extern "C"

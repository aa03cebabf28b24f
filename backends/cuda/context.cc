#include "belfry/backends/cuda/context.h"

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "belfry/backends/cuda/compiler.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"

namespace belfry::internal::cuda {
namespace {

CUdeviceptr Address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

absl::StatusOr<bool> IsReady(CUresult result) {
  if (result == CUDA_ERROR_NOT_READY) return false;
  BELFRY_RETURN_IF_ERROR(Check(result, "queued work"));
  return true;
}

class CudaEvent final : public gpu::DriverEvent {
 public:
  CudaEvent(const Context& context, CUevent event) : context_(context), event_(event) {}
  ~CudaEvent() override { BELFRY_CUDA(cuEventDestroy, event_).IgnoreError(); }

  static CUevent EventOf(DriverEvent& event) { return static_cast<CudaEvent&>(event).event_; }

  absl::StatusOr<bool> IsPassed() override {
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    return IsReady(Loaded<CudaApi>().cuEventQuery(event_));
  }

 private:
  const Context& context_;
  CUevent event_;
};

absl::StatusOr<std::unique_ptr<gpu::DriverEvent>> NewEvent(const Context& context, unsigned flags) {
  BELFRY_RETURN_IF_ERROR(context.Enter());
  CUevent event = nullptr;
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuEventCreate, &event, flags));
  return std::make_unique<CudaEvent>(context, event);
}

// Each text is compiled once in a process, whichever threads and cards ask for it.
absl::StatusOr<const std::string*> ImageOf(const gpu::KernelCode& code, int capability) {
  struct Image {
    std::once_flag compiling;
    absl::StatusOr<std::string> bytes;
  };
  static std::mutex mutex;
  static auto& images = *new std::map<std::string, Image>();
  std::unique_lock lock(mutex);
  Image& image = images[absl::StrCat(code.source, code.operands, " ", capability)];
  lock.unlock();
  std::call_once(image.compiling,
                 [&] { image.bytes = CompileCached(WholeSource(code), capability); });
  BELFRY_RETURN_IF_ERROR(image.bytes.status());
  return &*image.bytes;
}

class CudaGraph final : public Recording {
 public:
  CudaGraph(gpu::DriverStream& stream, CUgraphExec graph) : stream_(stream), graph_(graph) {}
  ~CudaGraph() override {
    if (EnterStream(stream_).ok()) BELFRY_CUDA(cuGraphExecDestroy, graph_).IgnoreError();
  }

  absl::Status Replay() override {
    BELFRY_ASSIGN_OR_RETURN(CUstream handle, EnterStream(stream_));
    return BELFRY_CUDA(cuGraphLaunch, graph_, handle);
  }

 private:
  gpu::DriverStream& stream_;
  CUgraphExec graph_;
};

class CudaStream final : public gpu::DriverStream {
 public:
  CudaStream(const Context& context, CUstream stream) : context_(context), stream_(stream) {}
  ~CudaStream() override { BELFRY_CUDA(cuStreamDestroy, stream_).IgnoreError(); }

  absl::StatusOr<CUstream> Enter() const {
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    return stream_;
  }

  // Addresses are unified, so one call serves the host, this card and its peers.
  absl::Status Copy(void* to, const void* from, int64_t bytes) override {
    if (bytes == 0) return absl::OkStatus();
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    return BELFRY_CUDA(cuMemcpyAsync, Address(to), Address(from), bytes, stream_);
  }
  absl::Status Fill(void* to, uint8_t byte, int64_t bytes) override {
    if (bytes == 0) return absl::OkStatus();
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    return BELFRY_CUDA(cuMemsetD8Async, Address(to), byte, bytes, stream_);
  }
  absl::Status Record(gpu::DriverEvent& event) override {
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    return BELFRY_CUDA(cuEventRecord, CudaEvent::EventOf(event), stream_);
  }
  absl::Status Wait(gpu::DriverEvent& event) override {
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    return BELFRY_CUDA(cuStreamWaitEvent, stream_, CudaEvent::EventOf(event), 0);
  }
  absl::StatusOr<bool> IsDone() override {
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    return IsReady(Loaded<CudaApi>().cuStreamQuery(stream_));
  }

  absl::StatusOr<std::unique_ptr<Recording>> Capture(
      absl::FunctionRef<absl::Status()> issue) override {
    BELFRY_RETURN_IF_ERROR(context_.Enter());
    // In the global mode, other sessions' threads could not allocate meanwhile.
    BELFRY_RETURN_IF_ERROR(
        BELFRY_CUDA(cuStreamBeginCapture, stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    absl::Status status = issue();
    CUgraph graph = nullptr;
    status.Update(BELFRY_CUDA(cuStreamEndCapture, stream_, &graph));
    CUgraphExec executable = nullptr;
    if (status.ok()) status = BELFRY_CUDA(cuGraphInstantiate, &executable, graph, 0);
    if (graph != nullptr) BELFRY_CUDA(cuGraphDestroy, graph).IgnoreError();
    BELFRY_RETURN_IF_ERROR(status);
    auto recording = std::make_unique<CudaGraph>(*this, executable);
    // Or the first replay would, and might block while another card waits in a collective.
    BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuGraphUpload, executable, stream_));
    return recording;
  }

  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> issue) override {
    BELFRY_ASSIGN_OR_RETURN(const auto start, NewEvent(context_, CU_EVENT_DEFAULT));
    BELFRY_ASSIGN_OR_RETURN(const auto end, NewEvent(context_, CU_EVENT_DEFAULT));
    BELFRY_RETURN_IF_ERROR(Record(*start));
    BELFRY_RETURN_IF_ERROR(issue());
    BELFRY_RETURN_IF_ERROR(Record(*end));
    BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuEventSynchronize, CudaEvent::EventOf(*end)));
    float milliseconds = 0;
    BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(elapsed_time, &milliseconds, CudaEvent::EventOf(*start),
                                       CudaEvent::EventOf(*end)));
    return milliseconds / 1000;
  }

 private:
  const Context& context_;
  CUstream stream_;
};

}  // namespace

absl::StatusOr<std::string> UuidOf(int gpu) {
  CUdevice device = 0;
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuDeviceGet, &device, gpu));
  CUuuid uuid = {};
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuDeviceGetUuid_v2, &uuid, device));
  return absl::BytesToHexString({uuid.bytes, sizeof(uuid.bytes)});
}

Context::Context(CUcontext context, int capability, std::string identity)
    : context_(context), capability_(capability), identity_(std::move(identity)) {
  const absl::StatusOr<std::filesystem::path> cache = CacheFolder();
  verdicts_ = std::make_shared<gpu::Verdicts>(
      cache.ok() ? *cache / "verdicts" / absl::StrFormat("%016x", gpu::Digest(identity_)) : "");
}

absl::StatusOr<Context*> Context::Of(int gpu) {
  static std::mutex mutex;
  static auto& contexts = *new std::map<int, Context*>();
  const std::lock_guard lock(mutex);
  if (contexts.contains(gpu)) return contexts[gpu];

  CUdevice device = 0;
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuDeviceGet, &device, gpu));
  int capability = 0;
  for (const auto digit : {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                           CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR}) {
    int value = 0;
    BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuDeviceGetAttribute, &value, digit, device));
    capability = 10 * capability + value;
  }
  std::array<char, 256> name{};
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuDeviceGetName, name.data(), name.size() - 1, device));
  BELFRY_ASSIGN_OR_RETURN(const std::string uuid, UuidOf(gpu));
  const std::string identity =
      absl::StrCat(name.data(), " (", uuid, ", with ", Loaded<CudaApi>().Fingerprint(), ")");
  CUcontext context = nullptr;
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuDevicePrimaryCtxRetain, &context, device));
  for (const auto& [index, peer] : contexts) {
    // Where this is refused, the driver takes copies through the host.
    for (const auto& [from, to] :
         {std::pair(context, peer->context_), std::pair(peer->context_, context)}) {
      BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuCtxSetCurrent, from));
      BELFRY_CUDA(cuCtxEnablePeerAccess, to, 0).IgnoreError();
    }
  }
  return contexts[gpu] = new Context(context, capability, identity);
}

absl::Status Context::Enter() const { return BELFRY_CUDA(cuCtxSetCurrent, context_); }

absl::StatusOr<std::unique_ptr<gpu::DriverStream>> Context::NewStream() const {
  BELFRY_RETURN_IF_ERROR(Enter());
  CUstream stream = nullptr;
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
  return std::make_unique<CudaStream>(*this, stream);
}

absl::StatusOr<std::unique_ptr<gpu::DriverEvent>> Context::NewEvent() const {
  return cuda::NewEvent(*this, CU_EVENT_DISABLE_TIMING);
}

absl::StatusOr<CUfunction> Context::FunctionOf(const gpu::KernelCode& code) {
  BELFRY_ASSIGN_OR_RETURN(const std::string* const image, ImageOf(code, capability_));
  const std::lock_guard lock(mutex_);
  CUfunction& function = functions_[image];
  if (function != nullptr) return function;
  BELFRY_RETURN_IF_ERROR(Enter());
  CUmodule module = nullptr;
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuModuleLoadData, &module, image->c_str()));
  BELFRY_RETURN_IF_ERROR(BELFRY_CUDA(cuModuleGetFunction, &function, module, "Entry"));
  return function;
}

absl::StatusOr<CUstream> EnterStream(gpu::DriverStream& stream) {
  return static_cast<CudaStream&>(stream).Enter();
}

}  // namespace belfry::internal::cuda

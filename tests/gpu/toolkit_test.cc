// What CUDA's libraries can check without a GPU.
#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <thread>

#include "absl/strings/match.h"
#include "belfry/backends/cuda/collectives.h"
#include "belfry/backends/cuda/compiler.h"
#include "belfry/backends/cuda/context.h"
#include "belfry/backends/cuda/convolutions.h"
#include "belfry/backends/cuda/products.h"
#include "belfry/backends/cuda/search.h"
#include "belfry/backends/gpu/device/sources.h"
#include "belfry/backends/gpu/loop_code.h"
#include "belfry/bench/workloads/workloads.h"
#include "belfry/examples/models.h"
#include "belfry/jobs/job.h"
#include "belfry/jobs/job_data.h"
#include "belfry/jobs/job_task.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tests/examples/configurations.h"
#include "belfry/tests/examples/stand_in_hub.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/gpu/simulation.h"
#include "belfry/tests/ops/row_graph.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry::internal {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr char kMachineCode[] = "\177ELF";

// An H100 by its public specifications, as cuDNN describes a card.
constexpr char kH100[] = R"({"deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900,
    "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
    "multiProcessorCount": 132, "warpSize": 32, "maxGridSize": [2147483647, 65535, 65535],
    "maxBlockSize": [1024, 1024, 64], "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
    "maxCtasPerSM": 32, "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
    "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
    "reservedSharedMemoryPerBlock": 1024, "l2CacheSize": 52428800, "totalGlobalMem": 85899345920,
    "smClockRateKHz": 1980000, "memClockRateKHz": 2619000})";

class ToolkitTest : public GraphTest {
 protected:
  // Notes the kernels and the libraries' calls.
  PlanSummary PlanOnly(const Graph& planned, const RunRequest& request,
                       const SessionOptions& options = {}) {
    const auto note_kernel = [this](gpu::KernelCode& code) {
      kernels.try_emplace(code.source, code);
      return absl::OkStatus();
    };
    const auto note_product = [this](const gpu::Product& product) {
      products.push_back(product);
      return std::vector<simulated::EngineTraits>(1);
    };
    return Must(
        SimulatedSession(planned, {.on_compile = note_kernel, .engines = note_product}, options)
            .Summarize(request));
  }

  PlanSummary PlanDcgan64(int devices, Precision precision) {
    Workload workload = Must(FindWorkload("dcgan64"));
    workload.batch_size = 128;
    DeviceList names;
    for (int i = 0; i < devices; ++i) names.push_back(Sim(i));
    const Trainer trainer = TrainerFor(workload, {.devices = names});
    return PlanOnly(trainer.graph(), Must(StepOf(workload, trainer)), {.precision = precision});
  }

  // Every nth, where there are too many. None may spill a register or keep an array in memory.
  void CompileAll(int capability, size_t nth = 1) const {
    std::vector<std::string> all;
    size_t count = 0;
    for (const auto& [source, code] : kernels) {
      if (count++ % nth == 0) all.push_back(gpu::WholeSource(code));
    }
    std::cout << all.size() << " of " << count << " kernels for sm_" << capability << "\n";
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t i = next++; i < all.size() && !HasFailure(); i = next++) {
        // These two functions of CUDA's keep a table on the stack, for huge arguments.
        const std::string_view own = std::string_view(all[i]).substr(gpu::DeviceHeaders().size());
        const bool has_table = absl::StrContains(own, "= Sin(") || absl::StrContains(own, "= Cos(");
        const absl::StatusOr<std::string> image = cuda::Compile(
            all[i], capability,
            {"-Xptxas=--warning-as-error",
             has_table ? "-Xptxas=--warn-on-spills" : "-Xptxas=--warn-on-local-memory-usage"});
        ASSERT_TRUE(image.ok()) << image.status() << own;
        EXPECT_THAT(*image, StartsWith(kMachineCode));
      }
    };
    const std::jthread other(work);
    work();
  }

  static std::string AnySource() {
    gpu::KernelCode code = gpu::CodeOfThreads(device::Fill{}, 1);
    code.operands = 1;
    return gpu::WholeSource(code);
  }

  std::map<std::string, gpu::KernelCode> kernels;
  std::vector<gpu::Product> products;
};

TEST_F(ToolkitTest, NoThreadOfAnyExampleTakesLongAndItsKernelsCompile) {
  const Scratch scratch;
  UseStandInHub(scratch / "hub");
  for (const std::string& path : Configurations()) {
    SCOPED_TRACE(path);
    std::vector<Override> overrides = {{"devices", "sim:0,sim:1"},
                                       {"data.path", WriteDataFor(path, scratch.path())}};
    if (path.starts_with("examples/transfer/")) overrides.push_back({"classes", "2"});
    Job job = Must(LoadJob(path, overrides, examples::Models()));
    ASSERT_OK(PrepareTask(job, nullptr));
    const DataFlow samples = Must(OpenSamples(job, DataSplit::kTrain)).samples;
    const Datapoint batch =
        Must(OrderedBatches(job.data.request.inputs, samples, 1).Get(0)).value.value();
    Trainer trainer = BuildTrainer(job, job.trainer);
    std::vector<TowerHandle> towers = trainer.towers();
    const TowerHandle inference = towers.emplace_back(trainer.BuildInference().towers()[0]);
    std::vector<Feed> feeds;
    for (const TowerHandle& tower : towers) {
      for (size_t i = 0; i < batch.size(); ++i) {
        TensorType type = batch[i].type();
        type.shape[0] = job.batch_size / 2;
        feeds.push_back({tower.inputs[i], Must(Tensor::Allocate(type))});
      }
    }

    std::vector<RunRequest> requests = {{.fetches = inference.costs, .feeds = feeds}};
    for (const std::string& metric : job.model.recipe->Metrics()) {
      requests[0].fetches.push_back(Must(inference.Find(metric)));
    }
    RunRequest together = {.feeds = feeds};
    for (const Objective& objective : trainer.objectives()) {
      together.targets.push_back(
          Must(trainer.graph().FindOperation("optimize/" + objective.op_name)));
      requests.push_back({{}, {together.targets.back()}, feeds});
    }
    requests.push_back(together);
    for (const RunRequest& request : requests) {
      EXPECT_LE(PlanOnly(trainer.graph(), request).serial_steps, 1024);
    }
  }
  const char* const all = std::getenv("BELFRY_COMPILE_ALL");
  CompileAll(90, all != nullptr ? 1 : 20);
}

// Release 1.0.0 had 324 launches, and moved 3,533 MiB in float32 and more in bfloat16.
TEST_F(ToolkitTest, Dcgan64StaysWithinItsLaunchesBytesAndTransfers) {
  const PlanSummary eight = PlanDcgan64(8, Precision::kFloat32);
  EXPECT_LE(eight.transfers + eight.collectives, 40);
  kernels.clear();
  EXPECT_LE(PlanDcgan64(1, Precision::kFloat32).launches, 324 * 2 / 3);
  EXPECT_LE(PlanDcgan64(1, Precision::kBFloat16).bytes_moved >> 20, 3533 / 2);
  CompileAll(90);

  int loops = 0;
  for (const auto& [source, code] : kernels) {
    if (!source.starts_with("struct Pass") || code.blocks < 256 || loops++ % 4 != 0) continue;
    const std::string ptx = Must(cuda::Compile(gpu::WholeSource(code), 990));
    // Pixels come eight bytes at a time, and leave as floats.
    EXPECT_THAT(ptx, testing::ContainsRegex(absl::StrContains(source, "unsigned char>(block, 0")
                                                ? R"(st\.global\.v4\..32)"
                                                : R"(ld\.global(\.nc)?\.v4\..32)"))
        << source;
  }
  EXPECT_GT(loops, 20);
}

// cuDNN ranks and builds its engines for a card that is only described.
TEST_F(ToolkitTest, CudnnHasEnginesForDcgan64OnAnH100) {
  PlanDcgan64(1, Precision::kFloat32);
  PlanDcgan64(1, Precision::kBFloat16);
  cuda::Convolutions cudnn(/*deterministic=*/true, kH100);
  const auto has_engine = [&](const gpu::Product& product) {
    return std::ranges::any_of(Must(cudnn.ListEngines(product)),
                               [](const gpu::Engine& engine) { return engine.build().ok(); });
  };
  int forward = 0;
  for (gpu::Product product : products) {
    const auto* const convolution = std::get_if<gpu::Convolution>(&product.shape);
    if (convolution == nullptr) {
      EXPECT_OK(cuda::DescribeProduct(product));
      continue;
    }
    product.epilogue.reset();
    EXPECT_TRUE(has_engine(product));
    // It offers no leaky ReLU, and no epilogue for the other passes. Those get a loop of ours.
    if (convolution->pass != ConvPass::kForward) continue;
    product.epilogue = Epilogue{.slope = 0};
    EXPECT_TRUE(has_engine(product));
    ++forward;
  }
  EXPECT_GT(forward, 0);
}

TEST_F(ToolkitTest, TheKernelsOfTheOpTableCompile) {
  for (const OpRow& entry : AllRows()) {
    SCOPED_TRACE(entry.name);
    for (const DType dtype : {kF32, kF64}) {
      const RowGraph row(entry, dtype, Sim(0));
      PlanOnly(row.graph, row.Request({row.everything.front(), row.everything.back()}));
    }
  }
  CompileAll(80, std::getenv("BELFRY_COMPILE_ALL") != nullptr ? 1 : 8);
}

TEST_F(ToolkitTest, AUsersKernelCompiles) {
  static const OpDef kMine = {.name = "Mine",
                              .infer = [](const ShapeContext& c) { return c.inputs[0]; }};
  ASSERT_OK(RegisterOp(
      kMine, [](const KernelContext&) { return absl::OkStatus(); },
      [](const ShapeContext& c) {
        return GpuKernelText{"output[thread] = __popc(input0[thread]);", c.shape(0).num_elements()};
      }));
  const DeviceScope device(Sim(0));
  const Output x = Placeholder("x", kI32, {300});
  PlanOnly(graph, {{AddOp(kMine, {x})}, {}, {{x, Tensor(kI32, {300})}}});
  EXPECT_THAT(kernels, testing::Contains(testing::Key(HasSubstr("__popc"))));
  CompileAll(90);
}

TEST_F(ToolkitTest, LaterCardsGetPtxWithoutFusedArithmetic) {
  const LoopProgram program = {.shape = {8},
                               .inputs = {{8}, {8}},
                               .ops = {{Elementwise::kMul, {0, 1}}, {Elementwise::kAdd, {2, 1}}},
                               .results = {{3}}};
  gpu::KernelCode code =
      gpu::MapCode({program, {gpu::Element::kF32, gpu::Element::kF32}, {gpu::Element::kF32}});
  code.operands = 3;
  EXPECT_THAT(Must(cuda::Compile(gpu::WholeSource(code), 990)),
              AllOf(HasSubstr(".target sm_90"), HasSubstr("mul.rn.ftz.f32"), HasSubstr("ld.global"),
                    Not(HasSubstr("fma")), Not(HasSubstr(".local"))));
  EXPECT_ERROR(cuda::Compile(AnySource(), 52), "5.2, is too old");
  EXPECT_ERROR(cuda::Compile("int x = y;", 90), "\"y\" is undefined");
}

TEST_F(ToolkitTest, TheCacheOnDiskSurvivesDamage) {
  const Scratch scratch;
  setenv("BELFRY_CACHE", scratch.path().c_str(), 1);
  const std::string image = Must(cuda::CompileCached(AnySource(), 90));
  const std::filesystem::path file = *std::filesystem::directory_iterator(scratch / "kernels");
  const std::string name = file.lexically_relative(scratch.path());
  const auto written = std::filesystem::last_write_time(file);
  EXPECT_TRUE(Must(cuda::CompileCached(AnySource(), 90)) == image);
  EXPECT_EQ(std::filesystem::last_write_time(file), written);

  const std::string whole = scratch.Read(name);
  for (const std::string& damaged : {whole.substr(0, whole.size() - 1), std::string("x")}) {
    scratch.Write(name, damaged);
    EXPECT_THAT(Must(cuda::CompileCached(AnySource(), 90)), StartsWith(kMachineCode));
    EXPECT_EQ(scratch.Read(name).size(), whole.size());
  }
}

TEST_F(ToolkitTest, NvrtcsBuiltInsAreOpenedWithIt) {
  ASSERT_OK(cuda::LoadNvrtc());
  // In a process of its own, where nothing has been compiled.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto is_builtins = [](dl_phdr_info* library, size_t, void*) {
    return absl::StrContains(library->dlpi_name, "libnvrtc-builtins") ? 7 : 0;
  };
  EXPECT_EXIT(std::_Exit(dl_iterate_phdr(is_builtins, nullptr)), testing::ExitedWithCode(7), "");
}

TEST_F(ToolkitTest, CudnnRefusesWrongSizes) {
  const ConvAxis uneven = {.input = 8, .output = 4, .kernel = 3, .stride = 2};
  ConvAxis wrong = uneven;
  wrong.output = 2;
  for (const ConvPass pass : {ConvPass::kForward, ConvPass::kInputGrad, ConvPass::kFilterGrad}) {
    cuda::Convolutions cudnn(/*deterministic=*/true, kH100);
    EXPECT_OK(cudnn.ListEngines({gpu::Convolution{pass, {2, 4, 6, 2, uneven, uneven}}}));
    EXPECT_ERROR(cudnn.ListEngines({gpu::Convolution{pass, {2, 4, 6, 2, uneven, wrong}}}),
                 "CUDNN_STATUS");
  }
}

TEST_F(ToolkitTest, TheLibrariesHaveAllThatIsImported) {
  EXPECT_OK(cuda::CudaApi(cuda::Locate("stubs/libcuda.so").value_or("libcuda.so.1")).status());
  EXPECT_OK(cuda::LoadNccl());
  EXPECT_OK(cuda::DescribeProduct({MatMulGeometry{3, 4, 5, 6, true, false}}));
  EXPECT_ERROR(Library("libabsent.so.9", "").status(), "libabsent.so.9: cannot open");
}

}  // namespace
}  // namespace belfry::internal

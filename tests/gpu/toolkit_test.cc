// What CUDA's libraries can check without a GPU.
#include <atomic>
#include <cstdlib>
#include <set>
#include <thread>

#include "belfry/backends/cuda/collectives.h"
#include "belfry/backends/cuda/compiler.h"
#include "belfry/backends/cuda/context.h"
#include "belfry/backends/cuda/convolutions.h"
#include "belfry/backends/cuda/products.h"
#include "belfry/backends/gpu/device/indices.h"
#include "belfry/backends/gpu/loop_code.h"
#include "belfry/backends/gpu/sequence.h"
#include "belfry/cli/batches.h"
#include "belfry/cli/job.h"
#include "belfry/examples/models.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/tests/examples/configurations.h"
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

class ToolkitTest : public GraphTest {
 protected:
  // Has cuDNN check the convolutions, and notes the kernels.
  void PlanOnly(const Graph& planned, const std::vector<RunRequest>& requests,
                const SessionOptions& options = {}) {
    const auto note = [this](gpu::KernelCode& code) {
      sources.insert(gpu::WholeSource(code));
      return absl::OkStatus();
    };
    Session planner = SimulatedSession(
        planned, {.on_compile = note, .on_convolution = cuda::DescribeConvolution}, options);
    for (const RunRequest& request : requests) EXPECT_OK(planner.Summarize(request));
  }

  void CompileAll(int capability) const {
    const std::vector<std::string> all(sources.begin(), sources.end());
    std::cout << all.size() << " kernels for sm_" << capability << "\n";
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t i = next++; i < all.size() && !HasFailure(); i = next++) {
        EXPECT_THAT(Must(cuda::Compile(all[i], capability)), StartsWith(kMachineCode));
      }
    };
    const std::jthread other(work);
    work();
  }

  static std::string AnySource() {
    gpu::KernelCode code = gpu::CodeOf(device::TopK<float>{}, 1);
    code.operands = 2;
    return gpu::WholeSource(code);
  }

  std::set<std::string> sources;
};

TEST_F(ToolkitTest, TakesEveryKernelAndConvolutionOfEveryExample) {
  const Scratch scratch;
  WritePictures(scratch / "data");
  for (const std::string& path : Configurations()) {
    SCOPED_TRACE(path);
    const Job job = Must(LoadJob(
        path, {{"devices", "sim:0,sim:1"}, {"data.path", scratch / "data"}}, examples::Models()));
    const DataFlow samples = Must(OpenSamples(job, DataSplit::kTrain)).samples;
    const Datapoint batch = Must(OrderedBatches(job, samples, 2).Get(0)).value.value();
    Trainer trainer = BuildTrainer(job, job.trainer);
    std::vector<TowerHandle> towers = trainer.towers();
    const TowerHandle inference = towers.emplace_back(trainer.BuildInference().towers()[0]);
    std::vector<Feed> feeds;
    for (const TowerHandle& tower : towers) {
      for (size_t i = 0; i < batch.size(); ++i) feeds.push_back({tower.inputs[i], batch[i]});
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
    PlanOnly(trainer.graph(), requests);
  }
  CompileAll(90);
}

TEST_F(ToolkitTest, TakesEveryKernelAndConvolutionOfTheOpTable) {
  for (const OpRow& entry : AllRows()) {
    SCOPED_TRACE(entry.name);
    for (const DType dtype : {kF32, kF64}) {
      const RowGraph row(entry, dtype, Sim(0));
      PlanOnly(row.graph, {row.Request(row.everything)});
    }
  }
  CompileAll(80);
}

TEST_F(ToolkitTest, LaterCardsGetPtxWithoutFusedArithmetic) {
  const LoopProgram program = {.shape = {8},
                               .inputs = {{8}, {8}},
                               .ops = {{Elementwise::kMul, {0, 1}}, {Elementwise::kAdd, {2, 1}}},
                               .results = {{3}}};
  gpu::KernelCode code = gpu::LoopCode(program, {kF32, kF32}, kF32, 1);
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

TEST_F(ToolkitTest, TheKernelsOfMixedPrecisionCompile) {
  const Graph narrow;
  const GraphScope building(narrow);
  const DeviceScope placed(Sim(0));
  const Output y = Convolve(Fill({2, 32, 32, 8}, 1), Fill({3, 3, 8, 8}, 1));
  PlanOnly(narrow, {{.fetches = {y}}}, {.precision = Precision::kBFloat16});
  for (const char* body : {"device::Narrow;", "device::Widen;"}) {
    EXPECT_THAT(sources, testing::Contains(testing::HasSubstr(body)));
  }
  CompileAll(90);
}

TEST_F(ToolkitTest, CudnnRefusesWrongSizes) {
  const ConvAxis uneven = {.input = 8, .output = 4, .kernel = 3, .stride = 2};
  ConvAxis wrong = uneven;
  wrong.output = 2;
  for (const ConvPass pass : {ConvPass::kForward, ConvPass::kInputGrad, ConvPass::kFilterGrad}) {
    EXPECT_OK(cuda::DescribeConvolution(pass, {2, 4, 6, 2, uneven, uneven}));
    EXPECT_ERROR(cuda::DescribeConvolution(pass, {2, 4, 6, 2, uneven, wrong}), "CUDNN_STATUS");
  }
}

TEST_F(ToolkitTest, TheLibrariesHaveAllThatIsImported) {
  EXPECT_OK(cuda::CudaApi("stubs/libcuda.so").status());
  EXPECT_OK(cuda::LoadNccl());
  EXPECT_OK(cuda::DescribeProduct({3, 4, 5, 6, true, false}));
  EXPECT_ERROR(Library("libabsent.so.9", "").status(), "libabsent.so.9: cannot open");
}

}  // namespace
}  // namespace belfry::internal

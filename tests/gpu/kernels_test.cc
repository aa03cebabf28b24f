// The kernels that the GPU backend makes, as far as no GPU is needed.
#include <dlfcn.h>

#include <map>

#include "belfry/backends/gpu/kernels.h"
#include "belfry/backends/reference/interpreter.h"
#include "belfry/data/subprocess.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/registry.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/gpu/simulation.h"
#include "belfry/tests/ops/row_graph.h"
#include "belfry/tests/support/graph_test.h"
#include "belfry/tests/trainers/models.h"

namespace belfry::internal {
namespace {

TEST(GpuKernels, EveryOpThatComputesHasOne) {
  for (const auto& [name, op] : BuiltInOps()) {
    if (op->kind == OpKind::kPure || op->kind == OpKind::kChecked || op->kind == OpKind::kRandom) {
      EXPECT_TRUE(gpu::Kernels().contains(name) || op->composite) << name;
    }
  }
}

TEST(GpuKernels, AnOpWithoutOneIsRefused) {
  const auto driver = simulated::NewDriver({});
  EXPECT_ERROR(gpu::MakeKernel(OpSpec{"Mine", {}, {}, {}}, *Must(driver->Open(0, {}))),
               "\"Mine\" has no GPU kernel");
}

TEST(GpuKernels, ConvolveWhateverTheLibraryRefuses) {
  for (const bool takes_unpadded : {true, false}) {
    int refusals = 0;
    using Engines = absl::StatusOr<std::vector<simulated::EngineTraits>>;
    const auto refuse = [&](const gpu::Product& product) -> Engines {
      const ConvGeometry& conv = std::get<gpu::Convolution>(product.shape).geometry;
      if (takes_unpadded && conv.h.pad == 0 && conv.w.pad == 0 &&
          conv.h.input == Span(conv.h, conv.h.output) &&
          conv.w.input == Span(conv.w, conv.w.output)) {
        return std::vector<simulated::EngineTraits>(1);
      }
      ++refusals;
      return absl::UnimplementedError("no engine");
    };
    std::string log;
    const LogCapture capture([&](std::string_view message) { log += message; });
    for (const OpRow& entry : AllRows()) {
      if (!entry.name.starts_with("Conv")) continue;
      const RowGraph row(entry, kF32, Sim(0));
      const RunRequest request = row.Request(row.everything);
      const auto want = Must(reference::Interpreter(row.graph).Run(request));
      const auto got =
          Must(SimulatedSession(row.graph,
                                {.engines = refuse, .verdicts = std::make_shared<gpu::Verdicts>()},
                                kChecked)
                   .Run(request));
      for (size_t i = 0; i < want.size(); ++i)
        EXPECT_TRUE(Close(got[i], want[i], 2e-5)) << entry.name;
    }
    EXPECT_GT(refusals, 0);
    EXPECT_EQ(log.find("gets a slow GPU kernel: no engine") == std::string::npos, takes_unpadded);
  }
}

// The simulated device interprets loops, and has no use for any kernel's constants as text. Here it
// runs the very text that NVRTC gets, which the host's compiler has built with each kernel in a
// namespace of its own.
TEST(GpuKernels, TheirSourceComputesWhatIsSimulated) {
  std::map<std::string, size_t> numbers;
  const auto run_table = [](const simulated::Options& machine) {
    std::vector<Tensor> all;
    for (const OpRow& entry : AllRows()) {
      const RowGraph row(entry, kF32, Sim(0));
      std::ranges::move(
          Must(SimulatedSession(row.graph, machine).Run(row.Request({row.everything[0]}))),
          std::back_inserter(all));
    }
    const SmallGan gan({.norm = Norm::kPerTower});
    const Trainer trainer = MakeTrainer(gan, {{Adam(0.01)}, {Adam(0.01)}}, {.devices = {Sim(0)}});
    Session narrow =
        SimulatedSession(trainer.graph(), machine, {.precision = Precision::kBFloat16});
    RunRequest step = {.targets = {Must(trainer.graph().FindOperation("optimize/d_op"))}};
    for (const Tensor& input : SmallGan::Batch(40, 1)) {
      step.feeds.push_back({trainer.towers()[0].inputs[step.feeds.size()], input});
    }
    EXPECT_OK(narrow.Run(step));
    for (const auto& [name, value] : StateOf(narrow)) all.push_back(value);
    return all;
  };
  const std::vector<Tensor> want = run_table({.on_compile = [&](gpu::KernelCode& code) {
    numbers.try_emplace(code.source, numbers.size());
    return absl::OkStatus();
  }});

  std::string source = absl::StrCat("#include <math.h>\n#include <stdint.h>\n#include <string.h>\n",
                                    gpu::DeviceHeaders());
  for (const auto& [text, number] : numbers) {
    absl::StrAppend(&source, "namespace belfry::internal::device::k", number, " {\n", text,
                    "extern \"C\" void Run", number, "(const Block& block) { Run(block); }\n}\n");
  }
  const Scratch scratch;
  ASSERT_OK(RunProgram({BELFRY_HOST_COMPILER, "-std=c++20", "-ffp-contract=off", "-shared", "-fPIC",
                        scratch.Write("kernels.cc", source), "-o", "kernels.so", "-lm"},
                       scratch.path(), scratch / "log"));
  void* const library = dlopen((scratch / "kernels.so").c_str(), RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();

  const std::vector<Tensor> got = run_table({.on_compile = [&](gpu::KernelCode& code) {
    code.on_host = reinterpret_cast<void (*)(const device::Block&)>(
        dlsym(library, absl::StrCat("Run", numbers.at(code.source)).c_str()));
    return absl::OkStatus();
  }});
  EXPECT_TRUE(std::ranges::equal(got, want, &Tensor::SameBits));
}

}  // namespace
}  // namespace belfry::internal

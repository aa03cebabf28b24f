// Times every product of the benchmark workloads, at one tower's batch, against oneDNN.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "belfry/backends/cpu/products/algorithms.h"
#include "belfry/backends/cpu/products/onednn.h"
#include "belfry/backends/cpu/products/products.h"
#include "belfry/runtime/device/threads.h"

namespace belfry::internal::cpu {
namespace {

using Made = absl::StatusOr<std::unique_ptr<Kernel>>;
using Make = std::function<Made(int threads)>;

class Buffer {
 public:
  explicit Buffer(int64_t floats) : lines_(floats / 16 + 1) {
    std::minstd_rand engine(1);
    for (Line& line : lines_) std::ranges::fill(line.values, engine() * 1e-9f - 1);
  }
  float* data() { return lines_[0].values; }

 private:
  struct alignas(64) Line {
    float values[16];
  };
  std::vector<Line> lines_;
};

struct Sizes {
  int64_t first;
  int64_t second;
  int64_t output;
  double flops;  // Of the direct algorithm.
};

// One thread is timed by its CPU time, which other programs disturb less.
double Now(const ThreadPool& pool) {
  timespec time{};
  clock_gettime(pool.size() == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

// A kernel with its operands, packed beforehand.
class Contender {
 public:
  Contender(std::unique_ptr<Kernel> kernel, const Sizes& sizes, ThreadPool& pool)
      : kernel_(std::move(kernel)),
        pool_(pool),
        inputs_{Buffer(sizes.first), Buffer(sizes.second)},
        output_(sizes.output),
        scratch_(kernel_->scratch_bytes() / 4),
        repeats_(static_cast<int>(std::clamp(2e7 / sizes.flops, 1.0, 50.0))) {
    for (const Packing& packing : kernel_->TakePackings()) {
      inputs_[packing.input] = Buffer(packing.bytes / 4);
    }
  }

  double Time() {
    const void* inputs[] = {inputs_[0].data(), inputs_[1].data()};
    void* output = output_.data();
    const double start = Now(pool_);
    for (int i = 0; i < repeats_; ++i) {
      if (!kernel_->Run({inputs, {&output, 1}, scratch_.data(), &pool_}).ok()) std::abort();
    }
    const double seconds = (Now(pool_) - start) / repeats_;
    best_ = std::min(best_, seconds);
    return seconds;
  }

  double best() const { return best_; }
  int64_t scratch_bytes() const { return kernel_->scratch_bytes(); }

 private:
  std::unique_ptr<Kernel> kernel_;
  ThreadPool& pool_;
  Buffer inputs_[2];
  Buffer output_;
  Buffer scratch_;
  int repeats_;
  double best_ = 1e9;
};

// Runs the two in turn, and compares their best times.
void Race(benchmark::State& state, const Sizes& sizes, const Make& ours, const Make& onednn) {
  const int threads = static_cast<int>(state.range(0));
  ThreadPool pool(std::vector<CoreBinding>(threads, {.alone = true}));
  const CoreBindingGuard bound(pool.binding(0));
  Made first = ours(threads), second = onednn(threads);
  if (!first.ok() || !second.ok()) return state.SkipWithError("no such kernel");
  Contender contender(*std::move(first), sizes, pool), rival(*std::move(second), sizes, pool);
  for ([[maybe_unused]] auto iteration : state) {
    rival.Time();
    state.SetIterationTime(contender.Time());
  }
  state.counters["GFLOP/s"] = 1e-9 * sizes.flops / contender.best();
  state.counters["x_oneDNN"] = rival.best() / contender.best();
  state.counters["scratch_KiB"] = contender.scratch_bytes() / 1024.0;
}

void Register(const std::string& name, const Sizes& sizes, const Make& ours, const Make& onednn) {
  auto* entry = benchmark::RegisterBenchmark(name, Race, sizes, ours, onednn);
  entry->UseManualTime()->Unit(benchmark::kMicrosecond)->ArgName("threads")->Arg(1);
  entry->Iterations(static_cast<int64_t>(std::clamp(4e9 / sizes.flops, 4.0, 20.0)));
  if (const size_t cores = AvailableCores().size(); cores > 1) entry->Arg(cores);
}

void AddConv(const std::string& workload, int64_t batch, int64_t in, int64_t out, int64_t side,
             int64_t kernel, int64_t stride) {
  const ConvAxis axis = {side, side / stride, kernel, stride, 1, (kernel - 1) / 2};
  const ConvGeometry conv = {batch, in, out, 1, axis, axis};
  const int64_t x = batch * side * side * in, y = batch * axis.output * axis.output * out;
  const int64_t filter = kernel * kernel * in * out;
  const double flops = 2.0 * y * filter / out;
  const auto add = [&](const char* name, ConvPass pass, const Sizes& sizes) {
    Register(
        absl::StrCat(workload, "/conv", kernel, "_", side, "x", in, "to", out, "/", name), sizes,
        [=](int threads) { return MakeConvKernel(pass, conv, threads); },
        [=](int threads) { return MakeConvKernel(ConvAlgorithm::kOneDnn, pass, conv, threads); });
  };
  add("forward", ConvPass::kForward, {x, filter, y, flops});
  add("input_grad", ConvPass::kInputGrad, {y, filter, x, flops});
  add("filter_grad", ConvPass::kFilterGrad, {x, y, filter, flops});
}

void AddDense(const std::string& workload, int64_t batch, int64_t in, int64_t out) {
  const auto add = [&](const char* name, const MatMulGeometry& p) {
    Register(
        absl::StrCat(workload, "/dense_", in, "to", out, "/", name),
        {p.m * p.k, p.k * p.n, p.m * p.n, 2.0 * p.m * p.n * p.k},
        [=](int threads) { return MakeMatMulKernel(p, threads); },
        [=](int threads) { return MakeOneDnnMatMul(p, threads); });
  };
  add("forward", {1, batch, out, in, false, false});
  add("input_grad", {1, batch, in, out, false, true});
  add("filter_grad", {1, in, out, batch, true, false});
}

bool AddWorkloads() {
  AddDense("mlp", 32, 64, 256);
  AddDense("mlp", 32, 256, 256);
  AddDense("mlp", 32, 256, 784);
  AddDense("mlp", 32, 784, 256);
  AddDense("mlp", 32, 256, 1);
  for (const auto& [name, batch] : {std::pair{"dcgan28", 64}, {"wgan_gp28", 32}}) {
    AddDense(name, batch, 100, 6272);
    AddConv(name, batch, 1, 64, 28, 4, 2);
    AddConv(name, batch, 64, 128, 14, 4, 2);
    AddDense(name, batch, 6272, 1);
  }
  for (const auto& [name, batch, side] : {std::tuple{"dcgan64", 32, 64}, {"srgan", 4, 96}}) {
    AddConv(name, batch, 3, 64, side, 4, 2);
    for (int n : {1, 2, 4}) AddConv(name, batch, 64 * n, 128 * n, side / 2 / n, 4, 2);
    AddDense(name, batch, 2 * side * side, 1);
  }
  AddDense("dcgan64", 32, 100, 8192);
  AddConv("srgan", 4, 3, 64, 24, 3, 1);
  AddConv("srgan", 4, 64, 64, 24, 3, 1);
  AddConv("srgan", 4, 64, 256, 24, 3, 1);
  AddConv("srgan", 4, 64, 256, 48, 3, 1);
  AddConv("srgan", 4, 64, 3, 96, 3, 1);
  AddDense("other", 1024, 1024, 1024);
  AddDense("other", 256, 512, 10);
  AddConv("other", 32, 16, 16, 32, 3, 1);
  AddConv("other", 32, 16, 32, 32, 4, 2);
  AddConv("other", 32, 24, 40, 16, 3, 1);
  AddConv("other", 16, 64, 128, 32, 3, 2);
  AddConv("other", 16, 64, 128, 32, 5, 2);
  AddConv("other", 16, 64, 128, 16, 1, 1);
  AddConv("other", 1, 3, 64, 128, 7, 1);
  AddConv("other", 1, 256, 256, 8, 3, 1);
  return true;
}

[[maybe_unused]] const bool kAdded = AddWorkloads();

}  // namespace
}  // namespace belfry::internal::cpu

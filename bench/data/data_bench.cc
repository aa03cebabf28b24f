// What input costs: the processor time of a batch, the start-up for a large folder, and memory over
// a long run. Its files go to the temporary folder and are removed again.
#include <benchmark/benchmark.h>
#include <malloc.h>
#include <turbojpeg.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "belfry/data/augment.h"
#include "belfry/data/dataset.h"
#include "belfry/data/input_source.h"
#include "belfry/formats/npy.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;

template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

struct Scratch {
  Scratch() { fs::create_directory(path); }
  ~Scratch() { fs::remove_all(path); }

  const fs::path path = fs::temp_directory_path() / absl::StrCat("belfry-bench-", getpid());
};

// Waves and grain, which at this quality take about as many bytes as a photograph does.
std::string Photograph(int height, int width) {
  RandomStream random(1);
  Tensor image(kU8, {height, width, 3});
  uint8_t* out = image.values<uint8_t>().data();
  for (int i = 0; i < height * width; ++i) {
    const int x = i % width;
    const int y = i / width;
    const double grain = random.Uniform(-12, 12);
    for (const double period : {9.0, 11.0, 14.0}) {
      *out++ = static_cast<uint8_t>(128 + 90 * std::sin(x / period) * std::cos(y / 7.0) + grain);
    }
  }
  tjhandle encoder = tj3Init(TJINIT_COMPRESS);
  tj3Set(encoder, TJPARAM_QUALITY, 80);
  tj3Set(encoder, TJPARAM_SUBSAMP, TJSAMP_420);
  tj3Set(encoder, TJPARAM_NOREALLOC, 1);
  size_t size = tj3JPEGBufSize(width, height, TJSAMP_420);
  std::string jpeg(size, '\0');
  auto* buffer = reinterpret_cast<unsigned char*>(jpeg.data());
  tj3Compress8(encoder, image.values<uint8_t>().data(), width, 0, height, TJPF_RGB, &buffer, &size);
  tj3Destroy(encoder);
  return jpeg.substr(0, size);
}

DataFlow TrainingFlow(const fs::path& path, const ImageFormat& format, int batch_size) {
  return Must(OpenDataset(path, {.format = format}))
      .samples.Shuffle()
      .Repeat()
      .Batch(batch_size)
      .Augment({augment::ToFloat()});
}

DataFlow FashionSizedFlow() {
  const Scratch folder;
  const fs::path path = folder.path / "images.npy";
  WriteNpy(path, Tensor(kU8, {60000, 28, 28})).IgnoreError();  // Opening it would say so.
  return TrainingFlow(path, {28, 28, 1}, 128);
}

void Pull(benchmark::State& state, InputSource& input) {
  for ([[maybe_unused]] auto step : state) benchmark::DoNotOptimize(Must(input.Next()));
}

double ResidentMib() {
  int64_t size = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return static_cast<double>(resident * sysconf(_SC_PAGESIZE)) / (1 << 20);
}

void BatchOf128FromArrays(benchmark::State& state) {
  InputSource input = Must(FeedInput(FashionSizedFlow(), 1));
  Pull(state, input);
}
BENCHMARK(BatchOf128FromArrays)->Unit(benchmark::kMillisecond);

void BatchOf64FromJpegs(benchmark::State& state) {
  const Scratch folder;
  const std::string jpeg = Photograph(state.range(1), state.range(0));
  for (int i = 0; i < 128; ++i) std::ofstream(folder.path / absl::StrCat(i, ".jpg")) << jpeg;
  InputSource input = Must(FeedInput(TrainingFlow(folder.path, {64, 64, 3}, 64), 1));
  Pull(state, input);
  state.counters["file_kib"] = static_cast<double>(jpeg.size()) / 1024;
}
BENCHMARK(BatchOf64FromJpegs)->Args({178, 218})->Args({500, 375})->Unit(benchmark::kMillisecond);

void MemoryOfAQueue(benchmark::State& state) {
  InputSource input = Must(QueueInput(FashionSizedFlow(), 1));
  for (int step = 0; step < 10'000; ++step) Must(input.Next());
  state.counters["mib_before"] = ResidentMib();
  Pull(state, input);
  state.counters["mib_after"] = ResidentMib();
}
BENCHMARK(MemoryOfAQueue)->Iterations(100'000)->Unit(benchmark::kMillisecond);

// From the path to the first batch. Hard links stand for the files, and take no room.
void StartUpForAFolder(benchmark::State& state) {
  const Scratch folder;
  const std::string jpeg = Photograph(8, 8);
  fs::path original;
  for (int i = 0; i < state.range(0); ++i) {
    const std::string name = absl::StrCat("photo_", absl::Dec(i, absl::kZeroPad7), ".jpg");
    if (i % 50'000 == 0) {
      original = folder.path / name;
      std::ofstream(original) << jpeg;
    } else {
      fs::create_hard_link(original, folder.path / name);
    }
  }
  sync();
  for ([[maybe_unused]] auto iteration : state) {
    malloc_trim(0);  // A program that starts has touched no memory yet.
    const auto start = std::chrono::steady_clock::now();
    const DataFlow flow = TrainingFlow(folder.path, {8, 8, 3}, 1);
    benchmark::DoNotOptimize(Must(flow.Get(0)));
    state.SetIterationTime(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
}
BENCHMARK(StartUpForAFolder)
    ->Arg(100'000)
    ->Arg(1'000'000)
    ->Iterations(10)
    ->UseManualTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace belfry

#include <cmath>

#include "belfry/data/resize.h"
#include "belfry/formats/events.h"
#include "belfry/formats/image.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/npz.h"
#include "belfry/formats/safetensors.h"
#include "belfry/formats/safetensors_internal.h"
#include "belfry/tests/formats/tensors.h"
#include "belfry/tests/interop/python.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;

TEST(InteropTest, ReadsWhatNumPyAndSafetensorsWrite) {
  const Scratch scratch;
  ASSERT_OK(RunPython({"tests/interop/arrays.py", "write", scratch.path()}));
  std::vector<std::map<std::string, Tensor>> readings(1);
  for (const fs::path& path : fs::directory_iterator(scratch / "counting")) {
    readings[0][path] = Must(ReadNpy(path));
  }
  EXPECT_EQ(readings[0].size(), 25);
  for (const char* name : {"stored.npz", "deflated.npz", "zip64.npz"}) {
    readings.push_back(Must(ReadNpz(scratch / name)));
    EXPECT_EQ(readings.back().at("layer/f2:0").dtype(), kF32);
  }
  const TensorFile file = Must(ReadSafetensors(scratch / "counting.safetensors"));
  EXPECT_EQ(file.metadata.at("naïve"), "a \"b\"");
  readings.push_back(file.tensors);
  for (const auto& reading : readings) {
    EXPECT_GE(reading.size(), 11);
    for (const auto& [name, array] : reading) {
      EXPECT_EQ(MaxDifference(array, Counting(kI32, {2, 3, 4})), 0) << name;
    }
  }

  const auto halves = Must(ReadNpz(scratch / "halves.npz"));
  EXPECT_TRUE(halves.at("narrow").SameBits(halves.at("wide")));
  EXPECT_ERROR(ReadNpy(scratch / "pickled.npy"), "pickled");
  EXPECT_ERROR(ReadNpy(scratch / "records.npy"), "records;");
  EXPECT_ERROR(ReadNpz(scratch / "strings.npz"), "array \"names\": the dtype \"U1\"");
}

TEST(InteropTest, NumPyAndSafetensorsReadWhatWeWrite) {
  const Scratch scratch;
  TensorFile file = {.tensors = {{"scalar", Tensor::Scalar(2.5)},
                                 {"vector", Tensor::Of<int32_t>({2}, {-1, 1})},
                                 {"émpty", Tensor(kF32, {0, 3})}},
                     .metadata = {{"note", "a \"b\"\n"}}};
  for (const DType dtype : {kF32, kF64, kI32, kI64, kU8}) {
    file.tensors[std::string(DTypeName(dtype))] = Counting(dtype, {2, 3, 4});
  }
  for (const auto& [name, array] : file.tensors) {
    ASSERT_OK(WriteNpy(scratch / (name + ".npy"), array));
  }
  ASSERT_OK(WriteNpz(scratch / "all.npz", file.tensors));
  ASSERT_OK(WriteNpz(scratch / "none.npz", {}));
  ASSERT_OK(WriteSafetensors(scratch / "plain.safetensors", file));
  ASSERT_OK(internal::WriteChecksummedSafetensors(scratch / "checksummed.safetensors", file));
  EXPECT_OK(RunPython({"tests/interop/arrays.py", "check", scratch.path()}));
}

TEST(InteropTest, DecodesAndResizesAsPillowDoes) {
  const Scratch scratch;
  ASSERT_OK(RunPython({"tests/interop/pictures.py", "write", scratch.path()}));
  int pictures = 0;
  for (const fs::path& path : fs::directory_iterator(scratch / "pictures")) {
    if (path.extension() == ".npz") continue;
    ++pictures;
    for (const auto& [channels, expected] : Must(ReadNpz(path.string() + ".npz"))) {
      // Blending with white, and with black ink, may round the other way.
      EXPECT_LE(MaxDifference(Must(ReadImage(path, {.channels = std::stoi(channels)})), expected),
                1)
          << path << " in " << channels << " channels";
    }
  }
  EXPECT_EQ(pictures, 81);

  const auto resized = Must(ReadNpz(scratch / "resized.npz"));
  EXPECT_EQ(resized.size(), 11);
  for (const auto& [name, expected] : resized) {
    const Tensor actual = Must(
        ResizeImage(resized.at("original"), expected.shape()[0], expected.shape()[1],
                    name.starts_with("bicubic") ? ResizeFilter::kBicubic : ResizeFilter::kBilinear,
                    name.ends_with("cropped") ? ResizeFit::kCrop : ResizeFit::kStretch));
    EXPECT_LE(MaxDifference(actual, expected), 1e-3) << name;
  }
}

TEST(InteropTest, PillowReadsOurPngs) {
  const Scratch scratch;
  for (const int channels : {1, 3, 4}) {
    ASSERT_OK(WritePng(scratch / absl::StrCat(channels, ".png"), Counting(kU8, {5, 7, channels})));
  }
  EXPECT_OK(RunPython({"tests/interop/pictures.py", "check", scratch.path()}));
}

TEST(InteropTest, TensorBoardShowsEachStepOnceAfterResumes) {
  const Scratch scratch;
  // Each start logs its own number, and all of them fall into one second.
  const int first_steps[] = {1, 3, 4};
  for (int start = 0; start < 3; ++start) {
    EventWriter writer = Must(EventWriter::Create(scratch.path(), first_steps[start]));
    for (int step = first_steps[start]; step <= (start < 2 ? 7 : 5); ++step) {
      ASSERT_OK(writer.AddScalar("loss/d", step, start));
    }
    if (start > 0) continue;
    ASSERT_OK(writer.AddImage("samples", 2, Counting(kU8, {2, 4, 3})));
    ASSERT_OK(writer.AddHistogram("weights", 2,
                                  Tensor::Of<float>({6}, {-1, 0.1, 0.1, 3, NAN, INFINITY})));
    ASSERT_OK(writer.AddHistogram("constant", 2, Tensor::Full(kI32, {3}, 2)));
    const EventGraphNode nodes[] = {{"image", "Placeholder", {}, "cpu:0", {{kAny, 28}, {}}},
                                    {"tower0/relu", "Relu", {"image", "^image"}, "cpu:1", {}}};
    ASSERT_OK(writer.AddGraph(nodes));
  }
  EXPECT_OK(RunPython({"tests/interop/events.py", scratch.path()}));
}

TEST(InteropTest, AFailingScriptIsAnError) {
  EXPECT_EQ(Must(RunPython({"-c", "print(1 + 1)"})), "2\n");
  EXPECT_ERROR(RunPython({"-c", "assert False, 'why'"}), "AssertionError: why");
}

}  // namespace
}  // namespace belfry

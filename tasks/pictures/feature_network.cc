#include "belfry/tasks/pictures/feature_network.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/match.h"
#include "belfry/backends/backends.h"
#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/random.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/data/digest.h"
#include "belfry/data/hub.h"
#include "belfry/data/input_source.h"
#include "belfry/data/picture.h"
#include "belfry/formats/safetensors.h"
#include "belfry/graph/scopes.h"
#include "belfry/metrics/distances.h"
#include "belfry/networks/published.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/resample_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/tasks/pictures/picture_tensors.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

constexpr char kDefaultNetwork[] = "hf://timm/resnet18.a1_in1k";
constexpr char kPixels[] = "pixels";
constexpr int64_t kThumbnailSide = 16;
// Of pt_inception-2015-12-05-6726825d.pth, whose name has it.
constexpr char kChecksumOfFid[] = "6726825d";
constexpr int64_t kBatchPixels = 1 << 18;
constexpr std::chrono::seconds kSilence{20};
constexpr uintmax_t kMaxCacheBytes = uintmax_t{2} << 30;

uint64_t Mixed(uint64_t key, const Tensor& tensor) {
  for (const int64_t size : tensor.shape()) key = DeriveKey(key, static_cast<uint64_t>(size));
  const auto bytes = tensor.bytes();
  return DeriveKey(key, std::hash<std::string_view>()(
                            {reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
}

// The files that were written longest ago go first.
void Trim(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::directory_entry> files(fs::directory_iterator(folder, error), {});
  std::ranges::sort(files, std::greater(),
                    [&](const auto& file) { return file.last_write_time(error); });
  uintmax_t bytes = 0;
  for (const fs::directory_entry& file : files) {
    bytes += file.file_size(error);
    if (bytes > kMaxCacheBytes) fs::remove(file, error);
  }
}

}  // namespace

absl::StatusOr<PictureStream> StreamOf(const DataFlow& samples) {
  BELFRY_ASSIGN_OR_RETURN(InputSource source,
                          QueueInput(samples, /*seed=*/0, {.workers = 0, .capacity = 64}));
  return [input = std::make_shared<InputSource>(
              std::move(source))]() -> absl::StatusOr<std::optional<Tensor>> {
    BELFRY_ASSIGN_OR_RETURN(const std::optional<Datapoint> sample, input->Next());
    if (!sample) return std::nullopt;
    if (sample->front().shape().rank() != 3)
      return Invalid("a sample is ", sample->front().type(), ", not a picture");
    return sample->front();
  };
}

absl::StatusOr<std::unique_ptr<FeatureNetwork>> FeatureNetwork::Open(const std::string& choice,
                                                                     const DataFlow& real,
                                                                     const DeviceName& device) {
  BELFRY_ASSIGN_OR_RETURN(const PictureStream pictures, StreamOf(real));
  BELFRY_ASSIGN_OR_RETURN(const std::optional<Tensor> first, pictures());
  if (!first) return Invalid("there are no real pictures to compare with");
  std::unique_ptr<FeatureNetwork> network(new FeatureNetwork);
  const absl::Status built = network->Build(choice, first->shape(), device);
  if (built.ok()) return network;
  if (!choice.empty()) return WrongCall(built);
  return absl::Status(built.code(),
                      absl::StrCat(built.message(),
                                   "\nThe distances are over that network's features. The features "
                                   "\"pixels\" need no file."));
}

absl::Status FeatureNetwork::Build(const std::string& choice, const Shape& first,
                                   const DeviceName& device) try {
  description_ = choice.empty() ? kDefaultNetwork : choice;
  std::optional<PictureNetwork> network;
  Shape shape = {kAny, kThumbnailSide, kThumbnailSide, 3};
  bool antialiases = true;  // As a run's own data was resized.
  if (choice != kPixels) {
    BELFRY_ASSIGN_OR_RETURN(network, PictureNetwork::Load(description_));
    shape = network->input_shape();
    const std::map<std::string, std::string>& notes = network->model().notes();
    if (int64_t side = 0;
        notes.contains(kPictureSizeNote) && absl::SimpleAtoi(notes.at(kPictureSizeNote), &side)) {
      // Blowing small pictures up further costs much and shows nothing more.
      if (choice.empty())
        side = std::clamp<int64_t>(RoundUp(std::max(first[0], first[1]), 32), 64, side);
      shape[1] = shape[2] = side;
      antialiases = false;
      BELFRY_ASSIGN_OR_RETURN(const fs::path file, LocalFile(description_));
      gives_fid_ = side == 299 && Sha256Of(file).value_or("").starts_with(kChecksumOfFid);
    }
    if (absl::EndsWithIgnoreCase(choice, ".onnx")) antialiases = false;
  }
  const int64_t height = shape[1] == kAny ? first[0] : shape[1];
  const int64_t width = shape[2] == kAny ? first[1] : shape[2];
  const int64_t count =
      shape[0] == kAny ? std::clamp<int64_t>(kBatchPixels / (height * width), 4, 64) : shape[0];
  absl::StrAppend(&description_, " at ", width, "x", height);

  const LogCapture quiet([](std::string_view) {});
  const GraphScope scope(graph_);
  const DeviceScope there(device);
  bytes_ = Placeholder("bytes", kU8, {kAny, kAny, kAny, 3});
  const Output levels = Cast(bytes_, kF32) / 127.5 - 1;
  resized_ = antialiases ? ResizeAntialiased(levels, {height, width})
                         : ResizeBilinear(levels, {height, width});
  batch_ = Placeholder("batch", kF32, {count, height, width, 3});
  features_ =
      Cast(network ? network->Features("network", batch_) : Reshape(batch_, {count, -1}), kF32);
  if (features_.shape()[0] != count || features_.shape()[1] > kMaxFeatures) {
    return Invalid(description_, " must give at most ", kMaxFeatures,
                   " features for each picture, but gives ", features_.type(), " for ", count);
  }
  session_.emplace(NewSession(graph_));
  return absl::OkStatus();
} catch (const GraphError& error) {
  return Invalid(description_, ": ", error.what());
}

// The batch is always whole, so that the network is planned once.
absl::StatusOr<Tensor> FeatureNetwork::OfBatch(const std::vector<Tensor>& pictures) {
  BELFRY_RETURN_IF_ERROR(check());
  Tensor batch = Tensor::Full(kF32, batch_.shape(), 0);
  auto to = batch.bytes().begin();
  for (auto from = pictures.begin(); from != pictures.end();) {
    const auto end = std::find_if(
        from, pictures.end(), [&](const Tensor& other) { return other.shape() != from->shape(); });
    const Tensor alike = AsBatch(std::vector<Tensor>(from, end));
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> resized,
                            session_->Run({{resized_}, {}, {{bytes_, alike}}}));
    to = std::ranges::copy(resized[0].bytes(), to).out;
    from = end;
  }
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> features,
                          session_->Run({.fetches = {features_},
                                         .feeds = {{batch_, batch}},
                                         .run_count = 0,
                                         .full_precision = true}));
  return features[0].Rows(0, std::ssize(pictures));
}

absl::StatusOr<Tensor> FeatureNetwork::Of(const PictureStream& pictures) {
  std::vector<float> values;
  int64_t count = 0;
  std::vector<Tensor> waiting;
  auto next_word = std::chrono::steady_clock::now() + kSilence;
  for (bool has_ended = false; !has_ended;) {
    BELFRY_ASSIGN_OR_RETURN(const std::optional<Tensor> picture, pictures());
    has_ended = !picture;
    if (picture) {
      BELFRY_ASSIGN_OR_RETURN(waiting.emplace_back(), ToFormat(AsBytes(*picture), {}));
      ++count;
    }
    if (std::ssize(waiting) < (has_ended ? 1 : batch_.shape()[0])) continue;
    BELFRY_ASSIGN_OR_RETURN(const Tensor features, OfBatch(std::exchange(waiting, {})));
    values.insert(values.end(), features.values<float>().begin(), features.values<float>().end());
    if (std::chrono::steady_clock::now() < next_word) continue;
    Log(absl::StrCat("Features of ", count, " pictures so far."));
    next_word += kSilence;
  }
  if (count == 0) return Invalid("there are no pictures to compare");
  return Tensor::Of({count, std::ssize(values) / count}, values);
}

// A file is named after all the pixels and the features of the first picture. Those stand for the
// network and the resizing, since any change in either changes their bits.
absl::StatusOr<Tensor> FeatureNetwork::OfReal(const DataFlow& samples) {
  BELFRY_ASSIGN_OR_RETURN(PictureStream pictures, StreamOf(samples));
  const absl::StatusOr<fs::path> cache = CacheFolder();
  if (!cache.ok()) return Of(pictures);
  uint64_t key = 0;
  for (bool is_first = true;; is_first = false) {
    BELFRY_RETURN_IF_ERROR(check());
    BELFRY_ASSIGN_OR_RETURN(std::optional<Tensor> picture, pictures());
    if (!picture) break;
    key = Mixed(key, *picture);
    if (!is_first) continue;
    BELFRY_ASSIGN_OR_RETURN(const Tensor features,
                            Of([&] { return std::exchange(picture, std::nullopt); }));
    key = Mixed(key, features);
  }
  const fs::path file =
      *cache / "features" / absl::StrCat(absl::Hex(key, absl::kZeroPad16), ".safetensors");
  if (const absl::StatusOr<TensorFile> kept = ReadSafetensors(file);
      kept.ok() && kept->tensors.contains("features")) {
    const Tensor& features = kept->tensors.at("features");
    if (kept->metadata ==
        std::map<std::string, std::string>{{"checksum", absl::StrCat(Mixed(key, features))}})
      return features;
  }
  BELFRY_ASSIGN_OR_RETURN(pictures, StreamOf(samples));
  BELFRY_ASSIGN_OR_RETURN(Tensor features, Of(pictures));
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  // A cache that cannot be written costs only time.
  if (WriteSafetensors(
          file, {{{"features", features}}, {{"checksum", absl::StrCat(Mixed(key, features))}}})
          .ok())
    Trim(file.parent_path());
  return features;
}

}  // namespace belfry::internal

#include "belfry/formats/events.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdio>

#include "absl/crc/crc32c.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "belfry/base/status.h"
#include "belfry/formats/image.h"
#include "belfry/proto/event.pb.h"
#include "utf8_validity.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;
namespace events = internal::events;

constexpr std::string_view kPrefix = "events.out.tfevents.";
constexpr int kBuckets = 64;

double Now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// TensorBoard reads files in the order of their names, so the stamp has to grow even if two starts
// fall into one second, or the clock went back.
fs::path NextFileName(const fs::path& folder) {
  auto stamp = static_cast<int64_t>(Now());
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    const std::string file = it->path().filename().string();
    std::string_view name = file;
    int64_t earlier = 0;
    if (absl::ConsumePrefix(&name, kPrefix) && absl::SimpleAtoi(name.substr(0, 10), &earlier)) {
      stamp = std::max(stamp, earlier + 1);
    }
  }
  return folder / absl::StrCat(kPrefix, absl::Dec(stamp, absl::kZeroPad10), ".belfry");
}

absl::Status CheckText(std::string_view text) {
  if (utf8_range::IsStructurallyValid(text)) return absl::OkStatus();
  return Invalid("TensorBoard needs UTF-8, which \"", absl::CHexEscape(text), "\" is not");
}

template <typename T>
std::string_view LittleEndian(const T& number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

template <typename T>
void FillHistogram(std::span<const T> values, events::Summary::Histogram& histogram) {
  double low = INFINITY, high = -INFINITY, count = 0, sum = 0, squares = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
    count += 1;
    sum += value;
    squares += value * value;
  }
  if (count == 0) low = high = 0;
  const double width = high / kBuckets - low / kBuckets;  // The difference itself may overflow.
  std::vector<double> counts(width > 0 ? kBuckets : 1);
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    counts[width > 0 ? static_cast<int>(std::min((value - low) / width, kBuckets - 1.0)) : 0] += 1;
  }
  histogram.set_min(low);
  histogram.set_max(high);
  histogram.set_count(count);
  histogram.set_sum(sum);
  histogram.set_sum_of_squares(squares);
  for (size_t i = 1; i <= counts.size(); ++i) {
    histogram.add_upper_limits(std::lerp(low, high, static_cast<double>(i) / counts.size()));
    histogram.add_counts(counts[i - 1]);
  }
}

}  // namespace

uint32_t internal::MaskedCrc32c(std::string_view bytes) {
  return std::rotr(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), 15) + 0xa282ead8U;
}

class EventWriter::File {
 public:
  explicit File(fs::path path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "wbxe")) {
    if (file_ == nullptr) {
      Fail();
    } else {
      std::setvbuf(file_, nullptr, _IONBF, 0);
    }
  }
  ~File() {
    if (file_ != nullptr) std::fclose(file_);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const fs::path& path() const { return path_; }

  // A reader stops at a torn record, so nothing is written after one.
  absl::Status Write(events::Event& event) {
    if (!status_.ok()) return status_;
    event.set_wall_time(Now());
    std::string payload;
    if (!event.SerializeToString(&payload)) return Invalid("an event is past the limit of 2 GiB");
    const uint64_t length = payload.size();
    const std::string record = absl::StrCat(
        LittleEndian(length), LittleEndian(internal::MaskedCrc32c(LittleEndian(length))), payload,
        LittleEndian(internal::MaskedCrc32c(payload)));
    if (std::fwrite(record.data(), record.size(), 1, file_) != 1) Fail();
    return status_;
  }

  absl::Status WriteSummary(std::string_view tag, int64_t step, events::Summary::Value value) {
    BELFRY_RETURN_IF_ERROR(CheckText(tag));
    value.set_tag(tag);
    events::Event event;
    event.set_step(step);
    *event.mutable_summary()->add_values() = std::move(value);
    return Write(event);
  }

 private:
  void Fail() {
    const int error = errno;
    status_ = absl::ErrnoToStatus(error, absl::StrCat("cannot write ", path_.string()));
  }

  fs::path path_;
  std::FILE* file_;
  absl::Status status_;
};

EventWriter::EventWriter(std::unique_ptr<File> file) : file_(std::move(file)) {}
EventWriter::EventWriter(EventWriter&&) noexcept = default;
EventWriter& EventWriter::operator=(EventWriter&&) noexcept = default;
EventWriter::~EventWriter() = default;

absl::StatusOr<EventWriter> EventWriter::Create(const fs::path& folder, int64_t first_step) {
  auto file = std::make_unique<File>(NextFileName(folder));
  events::Event version;
  version.set_file_version("brain.Event:2");
  BELFRY_RETURN_IF_ERROR(file->Write(version));
  // Also on a first start: TensorBoard takes the first START that it sees for no restart.
  events::Event start;
  start.set_step(first_step);
  start.mutable_session_log()->set_kind(events::SessionLog::START);
  BELFRY_RETURN_IF_ERROR(file->Write(start));
  return EventWriter(std::move(file));
}

const fs::path& EventWriter::path() const { return file_->path(); }

absl::Status EventWriter::AddScalar(std::string_view tag, int64_t step, double value) {
  events::Summary::Value summary;
  summary.set_scalar(static_cast<float>(value));
  return file_->WriteSummary(tag, step, std::move(summary));
}

absl::Status EventWriter::AddImage(std::string_view tag, int64_t step, const Tensor& image) {
  events::Summary::Value summary;
  events::Summary::Image& stored = *summary.mutable_image();
  BELFRY_ASSIGN_OR_RETURN(*stored.mutable_png(), EncodePng(image));
  stored.set_height(image.shape()[0]);
  stored.set_width(image.shape()[1]);
  stored.set_channels(image.shape()[2]);
  return file_->WriteSummary(tag, step, std::move(summary));
}

absl::Status EventWriter::AddHistogram(std::string_view tag, int64_t step, const Tensor& values) {
  events::Summary::Value summary;
  VisitDType(values.dtype(), [&]<typename T>(T) {
    FillHistogram(values.values<T>(), *summary.mutable_histogram());
  });
  return file_->WriteSummary(tag, step, std::move(summary));
}

absl::Status EventWriter::AddGraph(std::span<const EventGraphNode> nodes) {
  events::Event event;
  events::Graph& graph = *event.mutable_graph();
  for (const EventGraphNode& node : nodes) {
    BELFRY_RETURN_IF_ERROR(CheckText(absl::StrCat(node.name, " ", node.op, " ", node.device)));
    events::Graph::Node& stored = *graph.add_nodes();
    stored.set_name(node.name);
    stored.set_op(node.op);
    stored.set_device(node.device);
    for (const std::string& input : node.inputs) {
      BELFRY_RETURN_IF_ERROR(CheckText(input));
      stored.add_inputs(input);
    }
    if (node.shapes.empty()) continue;
    events::Graph::Attribute& attribute = *stored.add_attributes();
    attribute.set_key("_output_shapes");
    for (const Shape& shape : node.shapes) {
      events::Graph::Shape& dims = *attribute.mutable_value()->mutable_list()->add_shapes();
      for (const int64_t size : shape) dims.add_dims()->set_size(size);
    }
  }
  return file_->Write(event);
}

}  // namespace belfry

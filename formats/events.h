// Event files for TensorBoard.
#ifndef BELFRY_FORMATS_EVENTS_H_
#define BELFRY_FORMATS_EVENTS_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry {

// A node of the graph that TensorBoard draws.
struct EventGraphNode {
  std::string name;  // Slashes nest it in groups.
  std::string op;
  std::vector<std::string>
      inputs;  // "name", "name:1" for a later output, "^name" for a control edge.
  std::string device;
  std::vector<Shape> shapes;  // Of its outputs.
};

// Each call hands one event to the operating system. Once a write has failed, all later ones do.
// Text must be UTF-8. For one thread at a time.
class EventWriter {
 public:
  // Opens a new file in `folder`, which TensorBoard reads after the earlier ones there, forgetting
  // what they hold for `first_step` and later. To resume after step N, pass N + 1.
  static absl::StatusOr<EventWriter> Create(const std::filesystem::path& folder,
                                            int64_t first_step);

  EventWriter(EventWriter&&) noexcept;
  EventWriter& operator=(EventWriter&&) noexcept;
  ~EventWriter();

  absl::Status AddScalar(std::string_view tag, int64_t step, double value);
  // `image` is u8[height, width, channels].
  absl::Status AddImage(std::string_view tag, int64_t step, const Tensor& image);
  // Counts the finite values.
  absl::Status AddHistogram(std::string_view tag, int64_t step, const Tensor& values);
  absl::Status AddGraph(std::span<const EventGraphNode> nodes);

  const std::filesystem::path& path() const;

 private:
  class File;

  explicit EventWriter(std::unique_ptr<File> file);

  std::unique_ptr<File> file_;
};

namespace internal {

// The checksum of a record's length and of its payload.
uint32_t MaskedCrc32c(std::string_view bytes);

}  // namespace internal
}  // namespace belfry

#endif  // BELFRY_FORMATS_EVENTS_H_

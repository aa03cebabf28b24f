// A step's kernel on a GPU: some launches, one after another, and what the host expects of them.
#ifndef BELFRY_BACKENDS_GPU_SEQUENCE_H_
#define BELFRY_BACKENDS_GPU_SEQUENCE_H_

#include <optional>
#include <vector>

#include "belfry/backends/gpu/driver.h"
#include "belfry/backends/gpu/slot.h"
#include "belfry/backends/gpu/trial.h"

namespace belfry::internal::gpu {

// The stream that a Sequence is launched on.
class StreamOfDriver : public Stream {
 public:
  virtual DriverStream& stream() = 0;
};

// While it is put together, it keeps the first error for Finish().
class Sequence final : public Kernel {
 public:
  explicit Sequence(Gpu& gpu, Storages storages = {})
      : gpu_(&gpu), storages_(std::move(storages)) {}

  Gpu& gpu() const { return *gpu_; }

  Slot Input(int index, const TensorType& type);
  Slot Output(int index, const TensorType& type);  // Is written.
  Slot Scratch(Element element, int64_t count);
  // A copy of `table`, on the card for as long as the kernel lives.
  Slot Upload(std::span<const std::byte> table, Element element = Element::kU8);
  // Zeros in the host's memory, to be written.
  Slot Pinned(Element element, int64_t count = 1);

  // Does nothing without blocks.
  void Add(KernelCode code, std::vector<Slot> slots);
  void AddFill(const Slot& slot, uint8_t byte);
  // As much as both hold. It does nothing where they are the same memory.
  void AddCopy(const Slot& from, const Slot& to);
  // Every launch of ours belongs to a trial: this one is of those since the last.
  void Expect(Expectation expectation);
  // In its place, where those are only fills and copies.
  void Trust() { tried_ = calls_.size(); }
  bool awaits_expectation() const { return tried_ < calls_.size(); }
  // For a library's call, which has had a trial of its own. Gives it its workspace.
  void AddCheckedCall(std::unique_ptr<Program> program, std::vector<Slot> slots);

  // Has the input come through `packer`, whose one output is the result.
  Slot PackInput(int input, std::string format, Sequence packer, const Slot& packed);
  void AllowOverwriting(int input, int output) { overwrites_.emplace_back(input, output); }
  void SetRefusal(std::function<absl::Status()> refusal) { refusal_ = std::move(refusal); }
  void Fail(const absl::Status& status) { status_.Update(status); }
  absl::StatusOr<std::unique_ptr<Kernel>> Finish() &&;

  // As Device::Merge().
  static std::unique_ptr<Kernel> Merge(std::span<Device::MergedKernel> parts);

  absl::Status Run(const KernelArgs& args) override;
  absl::Status Refusal() const override { return refusal_ ? refusal_() : absl::OkStatus(); }
  int64_t scratch_bytes() const override;
  bool MayOverwrite(int input, int output) const override;
  std::vector<Packing> TakePackings() override { return std::exchange(packings_, {}); }
  absl::Status Compile() override;
  absl::Status SelfCheck() override;
  bool can_merge() const override;
  KernelCost cost() const override;

 private:
  struct Call {
    std::optional<KernelCode> code;  // Of a kernel of ours, whose program comes with Compile().
    std::unique_ptr<Program> program;
    std::vector<Slot> slots;
    std::vector<Operand> operands;
  };
  struct PlannedTrial {
    size_t first_call;
    size_t end_call;
    std::vector<Expectation> expectations;
  };

  Slot OfTensor(Slot::Home home, int index, const TensorType& type, Storage storage);
  Slot Keep(absl::StatusOr<Buffer> buffer, Element element, int64_t bytes);
  absl::Status RunTrial(const PlannedTrial& planned);

  Gpu* gpu_;
  Storages storages_;
  absl::Status status_;
  std::vector<Call> calls_;
  size_t tried_ = 0;  // The calls before it need no further expectation.
  std::vector<PlannedTrial> trials_;
  std::vector<Buffer> buffers_;
  int64_t scratch_bytes_ = 0;
  std::vector<Packing> packings_;
  std::vector<std::pair<int, int>> overwrites_;
  std::function<absl::Status()> refusal_;
};

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_SEQUENCE_H_

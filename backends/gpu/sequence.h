// A step's kernel on a GPU: some programs, one after another.
#ifndef BELFRY_BACKENDS_GPU_SEQUENCE_H_
#define BELFRY_BACKENDS_GPU_SEQUENCE_H_

#include <string>
#include <typeinfo>
#include <vector>

#include "belfry/backends/gpu/driver.h"

namespace belfry::internal::gpu {

// The stream that a Sequence is launched on.
class QueueStream : public Stream {
 public:
  virtual Queue& queue() = 0;
};

// As C++ spells it.
std::string NameOfType(const std::type_info& type);

template <typename Body>
KernelCode CodeOf(const Body& body, int64_t threads) {
  return {"using Body = " + NameOfType(typeid(Body)) + ";\n",
          {reinterpret_cast<const char*>(&body), sizeof(body)},
          body,
          threads};
}

// While it is put together, it keeps the first error for Finish().
class Sequence final : public Kernel {
 public:
  // Memory for an operand.
  struct Slot {
    enum class Home { kInput, kOutput, kScratch, kFixed };

    Home home;
    int64_t place;  // An index, or an offset in the scratch memory.
    int64_t bytes;
    bool is_written = false;
    void* address = nullptr;

    Slot Written() const { return {home, place, bytes, true, address}; }
  };

  explicit Sequence(Card& card) : card_(&card) {}

  Card& card() const { return *card_; }

  Slot Input(int index, const TensorType& type);
  Slot Output(int index, const TensorType& type);  // Is written.
  Slot Scratch(int64_t bytes);
  // A copy of `table`, on the card for as long as the kernel lives.
  Slot Upload(std::span<const std::byte> table);
  // Zeros in the host's memory, to be written.
  Slot Pinned(int64_t bytes);

  // Does nothing without threads.
  void Add(KernelCode code, std::vector<Slot> slots);
  void Add(ProgramOr program, std::vector<Slot> slots);
  // Gives the call its workspace.
  void AddLibraryCall(ProgramOr program, std::vector<Slot> slots);
  void AddFill(const Slot& slot, uint8_t byte);

  void AddPacking(Packing packing) { packings_.push_back(std::move(packing)); }
  void AllowOverwriting(int input, int output) { overwrites_.emplace_back(input, output); }
  void SetRefusal(std::function<absl::Status()> refusal) { refusal_ = std::move(refusal); }
  void Fail(const absl::Status& status) { status_.Update(status); }
  absl::StatusOr<std::unique_ptr<Kernel>> Finish() &&;

  absl::Status Run(const KernelArgs& args) override;
  absl::Status Refusal() const override { return refusal_ ? refusal_() : absl::OkStatus(); }
  int64_t scratch_bytes() const override;
  bool MayOverwrite(int input, int output) const override;
  std::vector<Packing> TakePackings() override { return std::exchange(packings_, {}); }

 private:
  struct Call {
    std::unique_ptr<Program> program;
    std::vector<Slot> slots;
    std::vector<Operand> operands;
  };

  Slot OfTensor(Slot::Home home, int index, const TensorType& type);
  Slot Keep(absl::StatusOr<Buffer> buffer, int64_t bytes);

  Card* card_;
  absl::Status status_;
  std::vector<Call> calls_;
  std::vector<Buffer> buffers_;
  int64_t scratch_bytes_ = 0;
  std::vector<Packing> packings_;
  std::vector<std::pair<int, int>> overwrites_;
  std::function<absl::Status()> refusal_;
};

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_SEQUENCE_H_

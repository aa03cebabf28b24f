#include "belfry/tests/backends/products/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <list>
#include <random>
#include <stdexcept>

#include "belfry/runtime/device/threads.h"

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(std::max<size_t>(bytes, 1))) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace belfry::internal::cpu {
namespace {

std::vector<float> Random(int64_t size, int seed) {
  std::minstd_rand engine(seed * 7919);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(size);
  for (float& value : values) value = uniform(engine);
  return values;
}

class GuardedBuffer {
 public:
  GuardedBuffer(int64_t size, int shift) : size_(size) {
    const int64_t page = sysconf(_SC_PAGESIZE) / sizeof(float);
    const int64_t usable = ((size + shift) / page + 2) * page;
    bytes_ = (usable + page) * sizeof(float);
    void* memory = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    begin_ = static_cast<float*>(memory);
    end_ = begin_ + usable;
    data_ = end_ - shift - size;
    std::fill(begin_, end_, kPoison);
    mprotect(end_, page * sizeof(float), PROT_NONE);
  }
  GuardedBuffer(const GuardedBuffer&) = delete;
  ~GuardedBuffer() { munmap(begin_, bytes_); }

  float* data() const { return data_; }
  bool Intact() const {
    const auto poison = [](float value) { return std::bit_cast<uint32_t>(value) == kPoisonBits; };
    return std::all_of(begin_, data_, poison) && std::all_of(data_ + size_, end_, poison);
  }

 private:
  static constexpr uint32_t kPoisonBits = 0x7fa5a5a5;  // Signalling: arithmetic changes it.
  static constexpr float kPoison = std::bit_cast<float>(kPoisonBits);
  int64_t size_;
  size_t bytes_;
  float* begin_;
  float* data_;
  float* end_;
};

}  // namespace

Problem MakeProblem(ConvPass pass, const ConvGeometry& conv) {
  const auto& [batch, in, out, groups, h, w] = conv;
  const int64_t group_in = in / groups, group_out = out / groups;
  const std::vector<float> x = Random(batch * h.input * w.input * in, 1);
  const std::vector<float> y = Random(batch * h.output * w.output * out, 2);
  const std::vector<float> f = Random(h.kernel * w.kernel * group_in * out, 3);
  Problem problem = pass == ConvPass::kForward     ? Problem{x, f, std::vector<double>(y.size())}
                    : pass == ConvPass::kInputGrad ? Problem{y, f, std::vector<double>(x.size())}
                                                   : Problem{x, y, std::vector<double>(f.size())};
  std::vector<double>& result = problem.expected;
  for (int64_t pixel = 0; pixel < batch * h.output * w.output; ++pixel) {
    const int64_t image = pixel / w.output / h.output;
    for (int64_t tap = 0; tap < h.kernel * w.kernel; ++tap) {
      const int64_t row =
          pixel / w.output % h.output * h.stride + tap / w.kernel * h.dilation - h.pad;
      const int64_t column = pixel % w.output * w.stride + tap % w.kernel * w.dilation - w.pad;
      if (row < 0 || row >= h.input || column < 0 || column >= w.input) continue;
      for (int64_t i = 0; i < in; ++i) {
        const int64_t xi = ((image * h.input + row) * w.input + column) * in + i;
        const int64_t first = i / group_in * group_out;
        const int64_t f_row = (tap * group_in + i % group_in) * out;
        for (int64_t o = first; o < first + group_out; ++o) {
          const int64_t yi = pixel * out + o, fi = f_row + o;
          if (pass == ConvPass::kForward) result[yi] += double{x[xi]} * f[fi];
          if (pass == ConvPass::kInputGrad) result[xi] += double{y[yi]} * f[fi];
          if (pass == ConvPass::kFilterGrad) result[fi] += double{x[xi]} * y[yi];
        }
      }
    }
  }
  return problem;
}

Problem MakeProblem(const MatMulGeometry& product) {
  const auto& [batch, m, n, k, transpose_a, transpose_b] = product;
  Problem problem = {Random(batch * m * k, 1), Random(batch * k * n, 2), {}};
  for (int64_t item = 0; item < batch; ++item) {
    const float* a = &problem.first[item * m * k];
    const float* b = &problem.second[item * k * n];
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        double sum = 0;
        for (int64_t p = 0; p < k; ++p) {
          sum += double{a[transpose_a ? p * m + i : i * k + p]} *
                 b[transpose_b ? j * k + p : p * n + j];
        }
        problem.expected.push_back(sum);
      }
    }
  }
  return problem;
}

Outcome RunGuarded(Kernel& kernel, const Problem& problem, int threads, int shift) {
  ThreadPool pool(threads);
  Outcome outcome;
  std::list<GuardedBuffer> buffers;
  const auto operand = [&](size_t size) { return buffers.emplace_back(size, shift).data(); };
  const auto aligned = [&](int64_t bytes) {
    return buffers.emplace_back((bytes + 63) / 64 * 16, 0).data();
  };
  const auto run = [&](Kernel& step, std::span<const void* const> inputs, void* output) {
    void* scratch = aligned(step.scratch_bytes());
    const int64_t before = allocations;
    const absl::Status status = step.Run({inputs, {&output, 1}, scratch, &pool});
    outcome.allocations += allocations - before;
    if (!status.ok()) throw std::runtime_error(status.ToString());
  };

  std::vector<const void*> inputs;
  for (const std::vector<float>* values : {&problem.first, &problem.second}) {
    float* copy = operand(values->size());
    std::ranges::copy(*values, copy);
    inputs.push_back(copy);
  }
  for (const Packing& packing : kernel.TakePackings()) {
    float* packed = aligned(packing.bytes);
    run(*packing.packer, {&inputs[packing.input], 1}, packed);
    inputs[packing.input] = packed;
  }
  float* output = operand(problem.expected.size());
  run(kernel, inputs, output);
  if (!std::ranges::all_of(buffers, &GuardedBuffer::Intact)) {
    throw std::runtime_error("the kernel wrote outside a buffer");
  }
  outcome.values.assign(output, output + problem.expected.size());
  return outcome;
}

double RelativeError(const std::vector<float>& values, const Problem& problem) {
  double largest = 0, squares = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i])) return std::numeric_limits<double>::infinity();
    largest = std::max(largest, std::abs(values[i] - problem.expected[i]));
    squares += problem.expected[i] * problem.expected[i];
  }
  return largest == 0 ? 0 : largest / std::sqrt(squares / values.size());
}

}  // namespace belfry::internal::cpu

// One step of an LSTM or a GRU, or its gradient, with a thread for each element of the state. The
// operands are those of ops/recurrent_cells.h.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_CELLS_H_
#define BELFRY_BACKENDS_GPU_DEVICE_CELLS_H_

#include "belfry/backends/gpu/device/elements.h"

namespace belfry::internal::device {

BELFRY_INLINE float Logistic(float x) { return 1 / (1 + Exp(-x)); }
BELFRY_INLINE float BySigmoid(float gradient, float y) { return gradient * (y - y * y); }
BELFRY_INLINE float ByTanh(float gradient, float y) { return gradient * (1 - y * y); }

struct LstmCell {
  uint32_t size;
  bool is_gradient;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    const uint32_t first = thread / size * 4 * size + thread % size;
    const float input = Logistic(Get<float>(block, 0, first));
    const float forget = Logistic(Get<float>(block, 0, first + size));
    const float candidate = Tanh(Get<float>(block, 0, first + 2 * size));
    const float output = Logistic(Get<float>(block, 0, first + 3 * size));
    const float before = Get<float>(block, 1, thread);
    const float cell = forget * before + input * candidate;
    const float squashed = Tanh(cell);
    if (!is_gradient) {
      Put(block, 2, thread, output * squashed);
      return Put(block, 3, thread, cell);
    }
    const float dh = Get<float>(block, 2, thread);
    const float dc = Get<float>(block, 3, thread) + ByTanh(dh * output, squashed);
    Put(block, 4, first, BySigmoid(dc * candidate, input));
    Put(block, 4, first + size, BySigmoid(dc * before, forget));
    Put(block, 4, first + 2 * size, ByTanh(dc * input, candidate));
    Put(block, 4, first + 3 * size, BySigmoid(dh * squashed, output));
    Put(block, 5, thread, dc * forget);
  }
};

struct GruCell {
  uint32_t size;
  bool is_gradient;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    const uint32_t first = thread / size * 3 * size + thread % size;
    const auto gate = [&](int operand, uint32_t index) {
      return Get<float>(block, operand, first + index * size);
    };
    const float reset = Logistic(gate(0, 0) + gate(1, 0));
    const float update = Logistic(gate(0, 1) + gate(1, 1));
    const float recalled = gate(1, 2);
    const float candidate = Tanh(gate(0, 2) + reset * recalled);
    const float gap = Get<float>(block, 2, thread) - candidate;
    if (!is_gradient) return Put(block, 3, thread, candidate + update * gap);
    const float dh = Get<float>(block, 3, thread);
    const float slope = ByTanh(dh * (1 - update), candidate);
    BELFRY_UNROLL
    for (int operand = 4; operand < 6; ++operand) {
      Put(block, operand, first, BySigmoid(slope * recalled, reset));
      Put(block, operand, first + size, BySigmoid(dh * gap, update));
      Put(block, operand, first + 2 * size, operand == 4 ? slope : slope * reset);
    }
    Put(block, 6, thread, dh * update);
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_CELLS_H_

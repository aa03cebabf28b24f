// Ops that pick elements by position: gathering, scattering and top-k.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "belfry/backends/cpu/blocks.h"
#include "belfry/backends/cpu/kernels.h"
#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/backends/reference/kernels.h"
#include "belfry/base/status.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/node_geometry.h"

namespace belfry::internal::cpu {
namespace {

using reference::CheckIndices;
using reference::IndexAt;

// Threads share rows in pieces of so many floats.
constexpr int64_t kPiece = 64;
constexpr int64_t kRowsAhead = 12;
constexpr int64_t kNarrowFloats = 4;

// Where in the table the entry starts that a row's pick names.
int64_t EntryOf(const GatherGeometry& g, DType dtype, const void* indices, int64_t row,
                int64_t pick) {
  return (row * g.length + IndexAt(dtype, indices, row / g.outer * g.picks + pick)) * g.inner;
}

// Entries of a few floats, such as pixels, for which a call or a division costs more than the copy.
template <typename Index>
void PickNarrow(const GatherGeometry& g, const Block& block, const KernelArgs& args) {
  for (int64_t i = block.row; i < block.row + block.rows;) {
    const int64_t row = i / g.picks;
    const float* const table = args.input(0) + row * g.length * g.inner;
    const Index* index = args.input<Index>(1) + row / g.outer * g.picks + i % g.picks;
    const int64_t end = std::min((row + 1) * g.picks, block.row + block.rows);
    for (float* const out = args.output(); i < end; ++i, ++index) {
      for (int64_t at = 0; at < g.inner; ++at) out[i * g.inner + at] = table[*index * g.inner + at];
    }
  }
}

KernelOr Pick(const OpSpec& spec, int /*threads*/) {
  if (spec.output.dtype != kF32) return nullptr;
  const GatherGeometry g = GatherGeometryOf({spec.inputs, spec.attrs}, spec.inputs[0].shape);
  return KernelOf([g, indices = spec.inputs[1], &attrs = spec.attrs](const KernelArgs& args) {
    BELFRY_RETURN_IF_ERROR(CheckIndices(indices, args.inputs[1], g.length, attrs));
    ForEachBlock(*args.pool, g.batch * g.outer * g.picks, g.inner, 1, kPiece, [&](const Block& b) {
      if (g.inner <= kNarrowFloats) {
        (indices.dtype == kI32 ? PickNarrow<int32_t> : PickNarrow<int64_t>)(g, b, args);
        return;
      }
      const auto entry = [&](int64_t i) {
        return args.input(0) + EntryOf(g, indices.dtype, args.inputs[1], i / g.picks, i % g.picks) +
               b.column;
      };
      for (int64_t i = b.row; i < b.row + b.rows; ++i) {
        // The rows of a large table are seldom in the cache.
        if (b.columns >= kLineFloats && i + kRowsAhead < b.row + b.rows) {
          const float* const later = entry(i + kRowsAhead);
          for (int64_t at = 0; at < std::min(b.columns, kPiece); at += kLineFloats)
            __builtin_prefetch(later + at, 0, 2);
        }
        std::copy_n(entry(i), b.columns, args.output() + i * g.inner + b.column);
      }
    });
    return absl::OkStatus();
  });
}

// Each task owns its columns of its rows of the table, and adds to them in the indices' order.
void ScatterBlock(const GatherGeometry& g, DType dtype, const Block& block,
                  const KernelArgs& args) {
  const int64_t run = block.columns == g.inner ? g.length * block.rows : 1;
  for (int64_t i = block.row * g.length; i < (block.row + block.rows) * g.length; i += run) {
    std::fill_n(args.output() + i * g.inner + block.column, run * block.columns, 0.0F);
  }
  for (int64_t row = block.row; row < block.row + block.rows; ++row) {
    for (int64_t pick = 0; pick < g.picks; ++pick) {
      const float* const from = args.input(0) + (row * g.picks + pick) * g.inner + block.column;
      float* const to = args.output() + EntryOf(g, dtype, args.inputs[1], row, pick) + block.column;
#pragma omp simd
      for (int64_t i = 0; i < block.columns; ++i) to[i] += from[i];
    }
  }
}

KernelOr Scatter(const OpSpec& spec, int /*threads*/) {
  if (spec.output.dtype != kF32) return nullptr;
  const GatherGeometry g = GatherGeometryOf({spec.inputs, spec.attrs}, spec.output.shape);
  return KernelOf([g, indices = spec.inputs[1], &attrs = spec.attrs](const KernelArgs& args) {
    BELFRY_RETURN_IF_ERROR(CheckIndices(indices, args.inputs[1], g.length, attrs));
    ForEachBlock(*args.pool, g.batch * g.outer, g.inner, g.length + g.picks, kPiece,
                 [&](const Block& block) { ScatterBlock(g, indices.dtype, block, args); });
    return absl::OkStatus();
  });
}

// In place, it touches only the entries that it writes.
KernelOr Put(const OpSpec& spec, int /*threads*/) {
  const GatherGeometry g = GatherGeometryOf({spec.inputs, spec.attrs}, spec.output.shape);
  const auto put = [g, table = spec.output, indices = spec.inputs[1],
                    &attrs = spec.attrs](const KernelArgs& args) {
    BELFRY_RETURN_IF_ERROR(CheckIndices(indices, args.inputs[1], g.length, attrs));
    std::byte* const out = args.output<std::byte>();
    if (args.inputs[0] != out) std::copy_n(args.input<std::byte>(0), table.bytes(), out);
    const int64_t size = SizeOf(table.dtype);
    for (int64_t i = 0; i < g.batch * g.outer * g.picks; ++i) {
      std::copy_n(args.input<std::byte>(2) + i * g.inner * size, g.inner * size,
                  out + EntryOf(g, indices.dtype, args.inputs[1], i / g.picks, i % g.picks) * size);
    }
    return absl::OkStatus();
  };
  return KernelOf(put, {true});
}

// A NaN is above every number.
bool IsAbove(float a, float b) { return !(a <= b) && !std::isnan(b); }

// The ranking is a heap, with its last place on top, until the row has been read.
void RankRow(const float* row, int32_t length, std::span<int32_t> ranking) {
  const auto precedes = [row](int32_t a, int32_t b) {
    return IsAbove(row[a], row[b]) || (a < b && !IsAbove(row[b], row[a]));
  };
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::make_heap(ranking, precedes);
  for (auto i = static_cast<int32_t>(ranking.size()); i < length; ++i) {
    if (!IsAbove(row[i], row[ranking[0]])) continue;
    std::ranges::pop_heap(ranking, precedes);
    ranking.back() = i;
    std::ranges::push_heap(ranking, precedes);
  }
  std::ranges::sort_heap(ranking, precedes);
}

KernelOr Rank(const OpSpec& spec, int /*threads*/) {
  if (spec.inputs[0].dtype != kF32) return nullptr;
  const auto length = static_cast<int32_t>(spec.inputs[0].shape[-1]);
  const int64_t k = spec.output.shape[-1];
  return KernelOf([length, k, rows = spec.output.shape.num_elements() / k](const KernelArgs& args) {
    ForEachBlock(*args.pool, rows, 1, length, 1, [&](const Block& block) {
      for (int64_t row = block.row; row < block.row + block.rows; ++row) {
        RankRow(args.input(0) + row * length, length,
                std::span(args.output<int32_t>() + row * k, k));
      }
    });
    return absl::OkStatus();
  });
}

}  // namespace

void AddIndexKernels(KernelTable& table) {
  table["Gather"] = Pick;
  table["ScatterAdd"] = Scatter;
  table["belfry.Put"] = Put;
  table["TopKIndices"] = Rank;
}

}  // namespace belfry::internal::cpu

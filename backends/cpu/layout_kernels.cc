// Joining, transposing, and maps along an axis.
#include <algorithm>
#include <array>
#include <vector>

#include "belfry/backends/cpu/blocks.h"
#include "belfry/backends/cpu/kernels.h"
#include "belfry/backends/cpu/products/moves.h"
#include "belfry/base/status.h"
#include "belfry/ops/axis_map.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/node_geometry.h"

namespace belfry::internal::cpu {
namespace {

// Pieces of rows that are shorter than this stream badly.
constexpr int64_t kMinColumns = 512;

KernelOr Join(const OpSpec& spec, int /*threads*/) {
  if (spec.output.dtype != kF32) return nullptr;
  const int axis = static_cast<int>(spec.attrs.integer("axis"));
  const AroundAxis whole(spec.output.shape, axis);
  std::vector<int64_t> starts = {0};  // Of each part within a row, and then the row's end.
  for (const TensorType& part : spec.inputs) {
    starts.push_back(starts.back() + part.shape[axis] * whole.inner);
  }
  return KernelOf([starts, total = starts.back(), rows = whole.outer](const KernelArgs& args) {
    ForEachBlock(*args.pool, rows, total, 1, kMinColumns, [&](const Block& block) {
      const int64_t end = block.column + block.columns;
      auto part = static_cast<int>(std::ranges::upper_bound(starts, block.column) - starts.begin());
      for (--part; starts[part] < end; ++part) {
        const int64_t width = starts[part + 1] - starts[part];
        const int64_t first = std::max(starts[part], block.column);
        const int64_t last = std::min(starts[part + 1], end);
        CopyRows({args.input(part) + block.row * width + first - starts[part], width}, block.rows,
                 last - first, {args.output() + block.row * total + first, total});
      }
    });
    return absl::OkStatus();
  });
}

// Moves a matrix of two axes for each position along the others. The columns are the output's last
// axis. If that is not the input's last too, the rows are, and the matrix is transposed.
class PermuteKernel final : public Kernel {
 public:
  explicit PermuteKernel(const Permutation& permutation) : others_(MergedAxes(permutation)) {
    if (others_.empty()) return;
    columns_ = Take(others_.end() - 1);
    if (others_.empty()) return;
    rows_ = Take(columns_.from == 1 ? std::ranges::max_element(others_, {}, &Axis::size)
                                    : std::ranges::find(others_, 1, &Axis::from));
    for (const Axis& axis : others_) matrices_ *= axis.size;
    constexpr int64_t kSide = 64;
    const int64_t tallest = columns_.from == 1 ? 1 : std::min(rows_.size, kSide);
    width_ = std::min(columns_.size, std::max(kTileFloats / tallest, kSide));
    height_ = std::min(rows_.size, kTileFloats / width_);
  }

  absl::Status Run(const KernelArgs& args) override {
    const int64_t across = DivideUp(columns_.size, width_);
    const int64_t tiles = DivideUp(rows_.size, height_) * across;
    const int64_t cost = height_ * std::min(width_, columns_.size);
    ForEachBlock(*args.pool, matrices_ * tiles, 1, cost, 1, [&](const Block& block) {
      for (int64_t i = block.row; i < block.row + block.rows; ++i) {
        MoveTile(args, i / tiles, i % tiles / across * height_, i % across * width_);
      }
    });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kTileFloats = 4096;

  struct Axis {
    int64_t size = 1;
    int64_t from = 1;  // Strides.
    int64_t to = 1;
  };

  // In the output's order, without axes of size 1, and with neighbours that stay so as one.
  static std::vector<Axis> MergedAxes(const Permutation& permutation) {
    std::array<int64_t, kMaxRank> strides{};
    int64_t remaining = 1;
    for (int axis = permutation.rank - 1; axis >= 0; --axis) {
      strides[axis] = remaining;
      remaining *= permutation.sizes[axis];
    }
    std::vector<Axis> axes;
    for (const int source : std::span(permutation.order).first(permutation.rank)) {
      remaining /= permutation.sizes[source];
      const Axis axis{permutation.sizes[source], strides[source], remaining};
      if (axis.size == 1) continue;
      if (!axes.empty() && axes.back().from == axis.size * axis.from) {
        axes.back() = {axes.back().size * axis.size, axis.from, axis.to};
      } else {
        axes.push_back(axis);
      }
    }
    return axes;
  }

  Axis Take(std::vector<Axis>::iterator position) {
    const Axis axis = *position;
    others_.erase(position);
    return axis;
  }

  void MoveTile(const KernelArgs& args, int64_t matrix, int64_t row, int64_t column) const {
    const float* from = args.input(0) + row * rows_.from + column * columns_.from;
    float* to = args.output() + row * rows_.to + column;
    for (auto axis = others_.rbegin(); axis != others_.rend(); ++axis) {
      from += matrix % axis->size * axis->from;
      to += matrix % axis->size * axis->to;
      matrix /= axis->size;
    }
    const int64_t height = std::min(height_, rows_.size - row);
    const int64_t width = std::min(width_, columns_.size - column);
    if (columns_.from != 1) {
      Transpose({from, columns_.from}, width, height, {to, rows_.to});
    } else if (width < 16) {
      CopyRuns({from, 0, rows_.from}, {1, height, width}, {to, 0, rows_.to});
    } else {
      CopyRows({from, rows_.from}, height, width, {to, rows_.to});
    }
  }

  std::vector<Axis> others_;
  Axis rows_;
  Axis columns_;
  int64_t matrices_ = 1;
  int64_t height_ = 1;  // Of a tile.
  int64_t width_ = kTileFloats;
};

KernelOr Permute(const OpSpec& spec, int /*threads*/) {
  if (spec.output.dtype != kF32) return nullptr;
  return std::make_unique<PermuteKernel>(PermutationOf(spec.op, {spec.inputs, spec.attrs}));
}

template <bool kAdd>
void MoveScaled(Rows<const float> from, int64_t rows, int64_t columns, double weight,
                Rows<float> to) {
  if (weight == 1) return (kAdd ? AddRows : CopyRows)(from, rows, columns, to);
  const auto scale = static_cast<float>(weight);
  for (; rows > 0; --rows, from.data += from.stride, to.data += to.stride) {
#pragma omp simd
    for (int64_t i = 0; i < columns; ++i) {
      to.data[i] = kAdd ? to.data[i] + scale * from.data[i] : scale * from.data[i];
    }
  }
}

void ClearRows(Rows<float> to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) std::fill_n(to.data + row * to.stride, columns, 0.0F);
}

// A block's rows are outer positions, and its columns inner ones.
template <bool kTransposed>
void MapBlock(const AxisMap& map, int64_t inner, const Block& block, const KernelArgs& args) {
  const int64_t from_stride = (kTransposed ? map.output : map.input) * inner;
  const int64_t to_stride = (kTransposed ? map.input : map.output) * inner;
  const auto from = [&](int64_t position) -> Rows<const float> {
    return {args.input(0) + block.row * from_stride + position * inner + block.column, from_stride};
  };
  const auto to = [&](int64_t position) -> Rows<float> {
    return {args.output() + block.row * to_stride + position * inner + block.column, to_stride};
  };
  const bool contiguous = block.columns == inner;
  if (kTransposed) {
    const int64_t run = contiguous ? map.input : 1;
    for (int64_t i = 0; i < map.input; i += run) ClearRows(to(i), block.rows, run * block.columns);
  }
  for (int64_t position = 0; position < map.output;) {
    const AxisMap::Taps taps = map.TapsOf(position);
    const int64_t run = contiguous ? taps.run : 1;
    const int64_t columns = run * block.columns;
    if (!kTransposed && taps.count == 0) ClearRows(to(position), block.rows, columns);
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      const int64_t tapped = taps.first + tap;
      (kTransposed || tap > 0 ? MoveScaled<true>
                              : MoveScaled<false>)(from(kTransposed ? position : tapped),
                                                   block.rows, columns, taps.weight(tap),
                                                   to(kTransposed ? tapped : position));
    }
    position += run;
  }
}

template <bool kTransposed>
KernelOr Map(const OpSpec& spec, int /*threads*/) {
  if (spec.output.dtype != kF32) return nullptr;
  BELFRY_ASSIGN_OR_RETURN(const AxisMap map, AxisMapOf({spec.inputs, spec.attrs}, kTransposed));
  return KernelOf([map, around = AroundAxis(spec.output.shape, map.axis)](const KernelArgs& args) {
    ForEachBlock(
        *args.pool, around.outer, around.inner, around.length, kMinColumns,
        [&](const Block& block) { MapBlock<kTransposed>(map, around.inner, block, args); });
    return absl::OkStatus();
  });
}

}  // namespace

void AddLayoutKernels(KernelTable& table) {
  table["Concat"] = Join;
  for (const char* op : {"Transpose", "DepthToSpace", "SpaceToDepth"}) table[op] = Permute;
  table["MapAxis"] = Map<false>;
  table["MapAxisGrad"] = Map<true>;
}

}  // namespace belfry::internal::cpu

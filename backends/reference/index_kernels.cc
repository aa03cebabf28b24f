// Ops that pick elements by position: gathering, top-k and max pooling.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "belfry/backends/reference/kernels.h"
#include "belfry/backends/refusals.h"
#include "belfry/base/status.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/node_geometry.h"

namespace belfry::internal::reference {
namespace {

// Where in the table the picked element `index` lies.
int64_t PlaceInTable(const KernelContext& c, const GatherGeometry& g, int64_t index) {
  const int64_t row = index / g.inner / g.picks;
  const int64_t entry =
      IndexAt(c.dtype(1), c.input_data[1], row / g.outer * g.picks + index / g.inner % g.picks);
  return (row * g.length + entry) * g.inner + index % g.inner;
}

absl::Status Gather(const KernelContext& c) {
  const GatherGeometry g = GatherGeometryOf(c, c.shape(0));
  BELFRY_RETURN_IF_ERROR(CheckIndices(c.inputs[1], c.input_data[1], g.length, c.attrs));
  for (int64_t index = 0; index < c.output_type.shape.num_elements(); ++index) {
    Copy(c, 0, PlaceInTable(c, g, index), index);
  }
  return absl::OkStatus();
}

absl::Status ScatterAdd(const KernelContext& c) {
  const GatherGeometry g = GatherGeometryOf(c, c.output_type.shape);
  BELFRY_RETURN_IF_ERROR(CheckIndices(c.inputs[1], c.input_data[1], g.length, c.attrs));
  Clear(c);
  for (int64_t index = 0; index < c.shape(0).num_elements(); ++index) {
    Accumulate(c, PlaceInTable(c, g, index), Load(c, 0, index));
  }
  return absl::OkStatus();
}

absl::Status Put(const KernelContext& c) {
  const GatherGeometry g = GatherGeometryOf(c, c.output_type.shape);
  BELFRY_RETURN_IF_ERROR(CheckIndices(c.inputs[1], c.input_data[1], g.length, c.attrs));
  for (int64_t index = 0; index < c.shape(0).num_elements(); ++index) Copy(c, 0, index, index);
  for (int64_t index = 0; index < c.shape(2).num_elements(); ++index) {
    Copy(c, 2, index, PlaceInTable(c, g, index));
  }
  return absl::OkStatus();
}

template <typename T>
bool IsAbove(T a, T b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
}

// Each place goes to the first of those that rank after the one before.
template <typename T>
void RankRow(std::span<const T> row, std::span<int32_t> ranking) {
  const auto precedes = [&](int32_t a, int32_t b) {
    return IsAbove(row[a], row[b]) || (a < b && !IsAbove(row[b], row[a]));
  };
  if (ranking.size() == row.size()) {
    std::iota(ranking.begin(), ranking.end(), 0);
    std::ranges::sort(ranking, precedes);
    return;
  }
  for (size_t place = 0; place < ranking.size(); ++place) {
    int32_t best = -1;
    for (int32_t i = 0; i < std::ssize(row); ++i) {
      if (place > 0 && !precedes(ranking[place - 1], i)) continue;
      if (best < 0 || precedes(i, best)) best = i;
    }
    ranking[place] = best;
  }
}

absl::Status TopKIndices(const KernelContext& c) {
  const int64_t length = c.shape(0)[-1];
  const int64_t k = c.attrs.integer("k");
  VisitDType(c.dtype(0), [&]<typename T>(T) {
    for (int64_t row = 0; row < c.shape(0).num_elements() / length; ++row) {
      RankRow(c.input<T>(0).subspan(row * length, length), c.output<int32_t>().subspan(row * k, k));
    }
  });
  return absl::OkStatus();
}

// Where in the images the first maximum of the pooled element `index` lies.
int64_t PlaceOfMaximum(const KernelContext& c, const ConvGeometry& pool, int64_t index) {
  const ConvAxis& h = pool.h;
  const ConvAxis& w = pool.w;
  const int64_t pixel = index / pool.in_channels;
  const int64_t image = pixel / w.output / h.output;
  const int64_t top = pixel / w.output % h.output * h.stride - h.pad;
  const int64_t left = pixel % w.output * w.stride - w.pad;
  int64_t best = -1;
  for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + h.kernel, h.input); ++y) {
    for (int64_t x = std::max<int64_t>(left, 0); x < std::min(left + w.kernel, w.input); ++x) {
      const int64_t place =
          ((image * h.input + y) * w.input + x) * pool.in_channels + index % pool.in_channels;
      if (best < 0 || IsAbove(Load(c, 0, place), Load(c, 0, best))) best = place;
    }
  }
  return best;
}

absl::Status MaxPool(const KernelContext& c) {
  BELFRY_ASSIGN_OR_RETURN(const ConvGeometry pool, PoolGeometryOf(c));
  for (int64_t index = 0; index < c.output_type.shape.num_elements(); ++index) {
    Copy(c, 1, PlaceOfMaximum(c, pool, index), index);
  }
  return absl::OkStatus();
}

absl::Status MaxPoolGrad(const KernelContext& c) {
  BELFRY_ASSIGN_OR_RETURN(const ConvGeometry pool, PoolGeometryOf(c));
  Clear(c);
  for (int64_t index = 0; index < c.shape(1).num_elements(); ++index) {
    Accumulate(c, PlaceOfMaximum(c, pool, index), Load(c, 1, index));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckIndices(const TensorType& type, const void* data, int64_t length,
                          const Attrs& attrs) {
  const int64_t count = type.shape.num_elements();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = IndexAt(type.dtype, data, i);
    if (index < 0 || index >= length) return RefuseIndex(attrs, type, i, index, length);
  }
  return absl::OkStatus();
}

void AddIndexKernels(KernelTable& table) {
  table["Gather"] = Gather;
  table["ScatterAdd"] = ScatterAdd;
  table["belfry.Put"] = Put;
  table["TopKIndices"] = TopKIndices;
  table["MaxPool"] = MaxPool;
  table["MaxPoolGrad"] = MaxPoolGrad;
}

}  // namespace belfry::internal::reference

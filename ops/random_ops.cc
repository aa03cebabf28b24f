#include "belfry/ops/random_ops.h"

#include <cmath>

#include "belfry/base/random.h"
#include "belfry/base/status.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"

namespace belfry {
namespace {

OpDef RandomOp(std::string name) {
  return internal::WithDims({
      .name = std::move(name),
      .inputs = 0,
      .kind = OpKind::kRandom,
      .infer = [](const ShapeContext& c) -> absl::StatusOr<TensorType> {
        BELFRY_ASSIGN_OR_RETURN(Shape shape, internal::ResolveDims(c, 0));
        return TensorType{kF32, std::move(shape)};
      },
  });
}

const OpDef kRandomUniform = RandomOp("RandomUniform");
const OpDef kRandomNormal = RandomOp("RandomNormal");

Output Draw(const OpDef& op, const Dims& dims, double offset, double scale, DType dtype) {
  Output draws = internal::AddOpWithDims(op, {}, dims);
  if (scale != 1) draws = draws * scale;
  if (offset != 0) draws = draws + offset;
  return Cast(IsFloat(dtype) ? draws : Floor(draws), dtype);
}

}  // namespace

Output RandomUniform(const Dims& dims, double low, double high, DType dtype, Location location) {
  const CallSite site(location);
  const Output draws = Draw(kRandomUniform, dims, low, high - low, dtype);
  if (IsFloat(dtype) || !(low < high)) return draws;
  // The greatest draws round up to `high`, which as an index would be out of range.
  return Minimum(draws, Constant(std::ceil(high) - 1, dtype));
}

Output RandomNormal(const Dims& dims, double mean, double deviation, DType dtype,
                    Location location) {
  const CallSite site(location);
  return Draw(kRandomNormal, dims, mean, deviation, dtype);
}

namespace internal {

Output DropElements(const Output& x, double rate) {
  const Output draws = RandomUniform(DimsOf(x), 0, 1, x.dtype());
  return x * Select(Less(draws, rate), 0, 1 / (1 - rate));
}

Attrs RandomKernelAttrs(uint64_t seed, std::string_view node_name) {
  return {{"key", static_cast<int64_t>(DeriveKey(DeriveKey(seed, "node"), node_name))}};
}

std::vector<const OpDef*> RandomOps() { return {&kRandomUniform, &kRandomNormal}; }

}  // namespace internal
}  // namespace belfry

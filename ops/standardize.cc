#include "belfry/ops/standardize.h"

#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/row_composite.h"

namespace belfry::internal {
namespace {

// (y, scale, dy)
const OpDef kStandardizeGrad = CompositeOp({
    .name = "StandardizeGrad",
    .inputs = 3,
    .attrs = {{"centers", AttrKind::kInteger}, {"epsilon", AttrKind::kNumber}},
    .infer = InferRowGradient,
    .body =
        [](std::span<const Output> in, const Attrs& attrs) {
          const Output across = in[2] - in[0] * Mean(in[2] * in[0], {-1}, kKeepDims);
          if (attrs.integer("centers") == 0) return Outputs{across * in[1]};
          return Outputs{ScaledDifference(across, Mean(in[2], {-1}, kKeepDims), in[1])};
        },
});

// Its second result is what each row is multiplied by.
const OpDef kStandardize = CompositeOp({
    .name = "Standardize",
    .attrs = {{"centers", AttrKind::kInteger}, {"epsilon", AttrKind::kNumber}},
    .infer = InferRowsAndColumn,
    .body =
        [](std::span<const Output> in, const Attrs& attrs) {
          const auto [mean, variance] = attrs.integer("centers") != 0
                                            ? Moments(in[0], {-1}, kKeepDims)
                                            : MeanAndVariance{Constant(0, in[0].dtype()),
                                                              Mean(Square(in[0]), {-1}, kKeepDims)};
          const Output scale = Rsqrt(variance + attrs.number("epsilon"));
          return Outputs{ScaledDifference(in[0], mean, scale), scale};
        },
    .gradients = std::bind_front(RowGradient, std::cref(kStandardizeGrad)),
});

}  // namespace

Output Standardize(const Output& x, double epsilon, bool centers) {
  return AddComposite(kStandardize, Outputs{x},
                      {{"centers", int64_t{centers}}, {"epsilon", epsilon}});
}

std::vector<const OpDef*> StandardizeOps() { return {&kStandardize, &kStandardizeGrad}; }

}  // namespace belfry::internal

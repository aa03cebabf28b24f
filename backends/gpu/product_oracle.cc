#include "belfry/backends/gpu/product_oracle.h"

#include <cmath>

namespace belfry::internal::gpu {
namespace {

// Of a sum of n products of operands from [-1, 1), whose usual size is sqrt(n) / 3. The bounds
// leave room for any order of the sum, and for tensor cores, which round their sums
// towards zero. That of float32 is still too tight for an engine that uses TF32 unasked.
double ErrorOf(int64_t terms, Element operands, bool tf32) {
  const auto n = static_cast<double>(terms);
  const double share = operands == Element::kF64            ? 0x1p-40
                       : operands == Element::kF32 && !tf32 ? 0x1p-13 + std::sqrt(n) * 0x1p-21
                                                            : 0x1p-6 + n * 0x1p-26;
  return share * std::sqrt(n + 1) / 3;
}

}  // namespace

int64_t CountTerms(const Terms& terms) {
  const auto* const c = std::get_if<device::ConvTerms>(&terms);
  if (c == nullptr) return std::get<device::MatMulTerms>(terms).p.k;
  if (c->pass == ConvPass::kFilterGrad) return c->conv.batch * c->conv.h.output * c->conv.w.output;
  return c->Taps() * (c->pass == ConvPass::kForward ? c->GroupIn() : c->GroupOut());
}

std::array<int64_t, 3> SizesOf(const Terms& terms) {
  if (const auto* const m = std::get_if<device::MatMulTerms>(&terms)) {
    const MatMulGeometry& p = m->p;
    return {p.batch * p.m * p.k, p.batch * p.k * p.n, p.batch * p.m * p.n};
  }
  const auto& c = std::get<device::ConvTerms>(terms);
  const auto& [batch, in, out, groups, h, w] = c.conv;
  const int64_t x = batch * h.input * w.input * in;
  const int64_t filter = h.kernel * w.kernel * in / groups * out;
  const int64_t y = batch * h.output * w.output * out;
  const std::array<int64_t, 3> by_pass[] = {{x, filter, y}, {y, filter, x}, {x, y, filter}};
  return by_pass[static_cast<int>(c.pass)];
}

int64_t ChannelsOf(const Terms& terms) {
  const auto* const c = std::get_if<device::ConvTerms>(&terms);
  if (c == nullptr) return std::get<device::MatMulTerms>(terms).p.n;
  return c->pass == ConvPass::kInputGrad ? c->conv.in_channels : c->conv.out_channels;
}

Expectation ExpectationOf(const Terms& terms, std::span<const Slot> slots, bool tf32,
                          const std::optional<Epilogue>& epilogue) {
  Expectation expectation = {.what = "the product",
                             .inputs = {{slots[0]}, {slots[1]}},
                             .results = {slots[2]},
                             .work = {CountTerms(terms)}};
  const int64_t channels = ChannelsOf(terms);
  if (epilogue) expectation.inputs.push_back({slots[3], -4, 4});
  // A ReLU that turned NaN into 0 would hide a broken model.
  if (epilogue && epilogue->slope && channels > 1) expectation.inputs[2].exceptions = {{0, NAN}};
  const double error = ErrorOf(CountTerms(terms), slots[0].element, tf32);
  expectation.consult = [=](std::span<const Tensor> inputs) -> absl::StatusOr<Oracle> {
    return [=](int /*result*/, int64_t element) {
      double sum = 0;
      const auto add = [&](int64_t i, int64_t j) { sum += inputs[0].At(i) * inputs[1].At(j); };
      std::visit([&](const auto& each) { each.ForEach(element, add); }, terms);
      if (epilogue) sum += inputs[2].At(element % channels);
      if (epilogue && epilogue->slope && sum < 0) sum *= *epilogue->slope;
      return Estimate{
          sum,
          error * std::max<double>(std::abs(epilogue.value_or(Epilogue()).slope.value_or(1)), 1)};
    };
  };
  return expectation;
}

}  // namespace belfry::internal::gpu

// Runs the code of docs/custom-ops.md, and checks what the page says of errors.
#include "tests/ops/custom_op_page.inc"  // First, to show that its own includes suffice.
//
#include <limits>
#include <stdexcept>

#include "belfry/ops/function_ops.h"
#include "belfry/tests/support/graph_test.h"

namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

std::filesystem::path File() { return std::filesystem::path(testing::TempDir()) / "custom.pb"; }

OpDef Unary(std::string name) {
  return {.name = std::move(name), .infer = [](const ShapeContext& c) { return c.inputs[0]; }};
}

class CustomOp : public GraphTest {
 protected:
  void SetUp() override { ASSERT_OK(RegisterOp(kRunningSum, RunningSumKernel)); }
};

TEST_F(CustomOp, ThePagesExampleGivesWhatItSays) {
  EXPECT_THAT(ValuesOf(Must(Example(File(), Floats({1, 3}, {1, 2, 3})))), ElementsAre(6, 8, 6));
  EXPECT_THAT(ValuesOf(Must(Example(File(), Floats({0, 3}, {})))), ElementsAre(0, 0, 0));

  OpTable others = AllOps();
  others.erase("RunningSum");
  EXPECT_ERROR(LoadGraph(File(), others), "RunningSum");
}

TEST_F(CustomOp, IsTwiceDifferentiable) {
  const Output x = Constant(Floats({1, 3}, {1, 2, 3}));
  const Output first = Gradient(Square(RunningSum(x)), x);
  EXPECT_THAT(Eval(RunningSum(x)), ElementsAre(1, 3, 6));
  EXPECT_THAT(Eval(first), ElementsAre(20, 18, 12));
  EXPECT_THAT(Eval(Gradient(first, x)), ElementsAre(12, 10, 6));
}

TEST_F(CustomOp, ItsShapeRuleRefusesAtTheCallersLine) {
  EXPECT_THAT(ErrorOf([] { RunningSum(Constant(1)); }),
              AllOf(HasSubstr(Line()), HasSubstr("matrix")));
}

TEST_F(CustomOp, ARefusalInOneTowerWritesNoVariable) {
  const Variable w = GetVariable("w", {1, 2}, {ConstantInit(1)});
  const Output x = Placeholder("x", kF32, {1, 2});
  const Operation update = Assign(w, w + 1);
  const DeviceScope second(Cpu(1));
  const std::string line = Line(1);
  const Output sums = RunningSum(x * w);
  const auto step = [&](float value) {
    return session.Run({{sums}, {update}, {{x, Floats({1, 2}, {1, value})}}});
  };
  EXPECT_THAT(MessageOf(step(std::numeric_limits<float>::infinity())),
              AllOf(HasSubstr(line), HasSubstr("RunningSum"), HasSubstr("row 0 is not finite")));
  EXPECT_THAT(ValuesOf(Must(session.Get(w))), Each(1));
  EXPECT_THAT(ValuesOf(Must(step(2))[0]), ElementsAre(2, 6));
  EXPECT_THAT(ValuesOf(Must(session.Get(w))), Each(2));
}

TEST_F(CustomOp, AnExceptionBecomesAStatus) {
  static const OpDef kThrowing = Unary("Throwing");
  const Output fed = Placeholder("x", kF32, {});
  const DeviceScope second(Cpu(1));
  const std::vector<std::pair<HostKernel, std::string>> faults = {
      {[](const KernelContext&) -> absl::Status { throw std::runtime_error("ouch"); }, "ouch"},
      {[](const KernelContext&) -> absl::Status { throw 1; }, "exception"},
      {[](const KernelContext& c) { return Invalid(c.input<double>(0)[0]); }, "another dtype"},
  };
  for (const auto& [kernel, message] : faults) {
    ASSERT_OK(RegisterOp(kThrowing, kernel));
    for (const Output& x : {fed, Constant(1)}) {  // The second is folded.
      const Output y = AddOp(kThrowing, {x});
      EXPECT_THAT(MessageOf(session.Run({{y}, {}, {{fed, Tensor::Scalar(1)}}})),
                  AllOf(HasSubstr(Line(-1)), HasSubstr(y.name()), HasSubstr(message)));
    }
  }
  EXPECT_THAT(Eval(fed + 1, {{fed, Tensor::Scalar(1)}}), ElementsAre(2));
}

TEST_F(CustomOp, MayHaveTheNameOfANewerOpAndDefaultsForItsAttributes) {
  static const OpDef kMine = {.name = "Erf",
                              .attrs = {{"value", AttrKind::kNumber}},
                              .infer = [](const ShapeContext& c) { return c.inputs[0]; },
                              .defaults = {{"value", 42.0}}};
  ASSERT_OK(RegisterOp(kMine, [](const KernelContext& c) {
    c.output<float>()[0] = c.attrs.number("value");
    return absl::OkStatus();
  }));
  const Output y = AddOp(kMine, {Constant(0)}) + Erf(Constant(0));
  const Graph loaded = Must(ParseGraph(Must(SerializeGraph(graph)), AllOps()));
  EXPECT_THAT(ValuesOf(Must(NewSession(loaded).Run({{Must(loaded.FindOutput(y.name()))}}))[0]),
              ElementsAre(42));
}

TEST_F(CustomOp, RunsOnAGpuOnlyWithAKernelForIt) {
  const DeviceScope device("sim:0");
  const Output x = Placeholder("x", kI32, {kAny});
  const RunRequest request = {
      {AddOp(kCountBits, {x}) * 2}, {}, {{x, Tensor::Of<int32_t>({3}, {0, 7, -1})}}};
  ASSERT_OK(RegisterOp(kCountBits, CountBitsOnCpu));
  EXPECT_ERROR(NewSession(graph).Run(request), "has no GPU kernel");
  ASSERT_OK(RegisterCountBits());
  EXPECT_THAT(ValuesOf(Must(session.Run(request))[0]), ElementsAre(0, 6, 64));
  EXPECT_ERROR(RegisterOp(kRunningSum, RunningSumKernel, CountBitsOnGpu), "kPure");
}

TEST_F(CustomOp, NeedsAFreeNameAKernelAndAGradientRule) {
  static const OpDef kImpostor = Unary("Relu");
  static const OpDef kUnregistered = Unary("Unregistered");
  EXPECT_ERROR(RegisterOp(kImpostor, RunningSumKernel), "already an op");
  EXPECT_ERROR(RegisterOp(kUnregistered, nullptr), "a kernel");
  const Output x = Constant(1);
  const Output y = AddOp(kUnregistered, {x});
  EXPECT_ERROR(session.Run({{y}}), "RegisterOp");
  EXPECT_GRAPH_ERROR(Gradient(y, x), "no gradient rule");
}

}  // namespace

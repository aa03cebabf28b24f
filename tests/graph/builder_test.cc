// Shapes, scopes, variables, and the errors of building.
#include <thread>

#include "belfry/graph/graph_data.h"
#include "belfry/graph/tower_context.h"
#include "belfry/graph/variables.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

using BuilderTest = GraphTest;

Output Fed(const Shape& shape) { return Placeholder("x", kF32, shape); }

std::string ShapeOf(const Output& x) { return x.shape().ToString(); }

TEST_F(BuilderTest, InfersWhatCanBeKnownOfShapes) {
  const Output image = Fed({kAny, kAny, 9, 3});
  EXPECT_EQ(ShapeOf(image + Fed({3})), "[?, ?, 9, 3]");
  EXPECT_EQ(ShapeOf(image * Fed({5, 1, 1, kAny})), "[5, ?, 9, 3]");
  EXPECT_EQ(ShapeOf(Convolve(image, Fed({3, 3, 3, 8}), {.stride = 2})), "[?, ?, 5, 8]");
  EXPECT_EQ(ShapeOf(Mean(image, {1, 2})), "[?, 3]");
  EXPECT_EQ(ShapeOf(Sum(image, {0, -1}, kKeepDims)), "[1, ?, 9, 1]");
  EXPECT_EQ(ShapeOf(Flatten(Fed({kAny, 4, 5}))), "[?, 20]");
  EXPECT_EQ(ShapeOf(Reshape(Fed({6, 4}), {-1, 8})), "[3, 8]");
  EXPECT_EQ(ShapeOf(MatMul(Fed({kAny, kAny}), Fed({7, 2}))), "[?, 2]");
  EXPECT_EQ(ShapeOf(Concat({image, Fed({2, kAny, kAny, 4})}, 3)), "[2, ?, 9, 7]");
}

TEST_F(BuilderTest, FeedsDecideTheUnknownSizes) {
  const Output x = Fed({kAny, kAny});
  const Output ones = Fill({DimOf(x, 1) * 2 + 1, DimOf(x, 0)}, 1);
  EXPECT_EQ(ShapeOf(ones), "[?, ?]");
  EXPECT_EQ(Must(session.Run({{ones}, {}, {{x, Tensor(kF32, {2, 3})}}}))[0].shape(), Shape({7, 2}));
  EXPECT_THAT(Eval(Mean(x), {{x, Floats({1, 2}, {1, 4})}}), ElementsAre(2.5));
  EXPECT_THAT(Eval(Flatten(ExpandDims(x, 2)), {{x, Floats({2, 1}, {1, 4})}}), ElementsAre(1, 4));
}

TEST_F(BuilderTest, ScopesPrefixNames) {
  const NameScope tower("tower0");
  {
    const VariableScope layer("fc");
    const Variable w = GetVariable("W", {});
    EXPECT_EQ(w.name(), "fc/W");
    EXPECT_EQ(w.Read().name(), "tower0/fc/W");
  }
  EXPECT_EQ(Identity(Constant(1), "y_1").name(), "tower0/y_1");
  EXPECT_EQ(Identity(Constant(1), "y").name(), "tower0/y");
  const Output third = Constant(1) | Named("y");
  EXPECT_EQ(third.name(), "tower0/y_2");
  EXPECT_EQ(Must(graph.FindOutput("tower0/y_2")), third);
  EXPECT_ERROR(graph.FindVariable("fc/w"), R"(the nearest is "fc/W")");
  EXPECT_ERROR(graph.FindOutput(Group({}).name()), "has no value");
}

TEST_F(BuilderTest, ScopesMatchByWholeParts) {
  EXPECT_TRUE(IsInScope("gen/fc/W", "gen"));
  EXPECT_TRUE(IsInScope("gen/fc/W", "gen/fc/"));
  EXPECT_TRUE(IsInScope("gen/fc/W", ""));
  EXPECT_FALSE(IsInScope("gen2/W", "gen"));
}

TEST_F(BuilderTest, ReuseIsInheritedAndEndsWithItsScope) {
  const auto get = [](Reuse reuse, std::string_view name) {
    const VariableScope outer("net", reuse);
    const VariableScope inner("fc");
    return GetVariable(name, {2});
  };
  const Variable w = get(Reuse::kOnReentry, "W");
  EXPECT_EQ(get(Reuse::kOnReentry, "W"), w);
  EXPECT_EQ(get(Reuse::kYes, "W"), w);
  EXPECT_EQ(get(Reuse::kIfExists, "W"), w);
  EXPECT_GRAPH_ERROR(get(Reuse::kOnReentry, "b"), "does not exist");
  EXPECT_EQ(get(Reuse::kIfExists, "b").name(), "net/fc/b");
  EXPECT_GRAPH_ERROR(get(Reuse::kInherit, "W"), "already exists");
  EXPECT_EQ(graph.variables().size(), 2);
}

TEST_F(BuilderTest, TowersShareOrCopyVariables) {
  const auto get = [](TowerVariables variables, std::string_view name) {
    const TowerContext tower({.name = "tower1", .index = 1, .count = 2, .variables = variables});
    const DeviceScope placed(Cpu(1));
    return GetVariable(name, {});
  };
  const Variable w = GetVariable("w", {}, {.initializer = ConstantInit(3)});
  EXPECT_EQ(get(TowerVariables::kShare, "w"), w);
  EXPECT_GRAPH_ERROR(get(TowerVariables::kShare, "v"), "this tower shares the variables");
  const Variable copy = get(TowerVariables::kCopy, "w");
  EXPECT_EQ(copy.primary(), w);
  EXPECT_EQ(copy.device(), Cpu(1));
  EXPECT_THAT(Eval(copy.Read()), ElementsAre(3));
  ASSERT_OK(session.Set(w, Tensor::Scalar(4)));
  EXPECT_THAT(Eval(copy.Read()), ElementsAre(4));
}

TEST_F(BuilderTest, GettersApplyFromTheOutermostAndLeaveTheVariable) {
  {
    const RemapVariables outer([](const Variable&, const Output& value) { return value + 1; });
    const RemapVariables inner([](const Variable& variable, const Output& value) {
      return value * GetWeight(variable.name() + "_scale", {}, {.initializer = ConstantInit(10)});
    });
    EXPECT_THAT(Eval(GetWeight("w", {}, {.initializer = ConstantInit(2)})), ElementsAre(30));
  }
  const VariableScope again("", Reuse::kYes);
  EXPECT_THAT(Eval(GetWeight("w", {})), ElementsAre(2));
  const RemapVariables broken([](const Variable&, const Output&) { return Output(); });
  EXPECT_GRAPH_ERROR(GetWeight("w", {}), "a custom getter returned nothing");
}

TEST_F(BuilderTest, VariablesGoToTheLeastLoadedDevice) {
  LeastLoadedDeviceSetter setter(Cpu(5), CpuDevices(2));
  const DeviceScope balanced(setter);
  const VariableScope either("", Reuse::kIfExists);
  std::vector<int> chosen;
  for (const int64_t size : {10, 5, 3, 4, 1}) {
    const std::string name = absl::StrCat("w", size);
    chosen.push_back(GetVariable(name, {size}).device().index);
    GetVariable(name, {size});  // Reuse adds no load.
  }
  EXPECT_THAT(chosen, ElementsAre(0, 1, 1, 1, 0));
  {
    const DeviceScope explicitly("cpu:3");
    EXPECT_EQ(GetVariable("huge", {1000}).device(), Cpu(3));
    EXPECT_EQ(Constant(1).device(), Cpu(3));
  }
  EXPECT_EQ(Constant(1).device(), Cpu(5));
  EXPECT_EQ(GetVariable("last", {}).device(), Cpu(0));
  EXPECT_GRAPH_ERROR(LeastLoadedDeviceSetter(Cpu(0), {}), "at least one candidate");
}

TEST_F(BuilderTest, ControlDependenciesNestAndEnd) {
  const Variable a = GetVariable("a", {});
  const Operation add_one = Assign(a, a + 1);
  const Operation add_ten = Assign(a, a + 10);
  Output inside;
  {
    const ControlDependencies outer({add_one});
    const ControlDependencies inner({add_ten});
    inside = a.Read();
  }
  EXPECT_THAT(Eval(inside), ElementsAre(11));
  EXPECT_THAT(Eval(a.Read()), ElementsAre(11));
}

TEST_F(BuilderTest, AnotherGraphOrThreadSeesNoScopes) {
  const NameScope name("outer");
  const DeviceScope placed(Cpu(1));
  const Output ours = Constant(1);
  std::thread([] { EXPECT_GRAPH_ERROR(Constant(1), "no graph is being built"); }).join();
  const GraphScope other{Graph()};
  const Output theirs = Constant(1);
  EXPECT_EQ(theirs.name(), "Constant");
  EXPECT_EQ(theirs.device(), Cpu(0));
  EXPECT_GRAPH_ERROR(theirs + ours, R"("outer/Constant" belongs to another graph)");
}

TEST_F(BuilderTest, VariableErrorsNameTheUsersLines) {
  GetVariable("alpha", {2});
  const std::string created = Line(-1);
  std::string error = ErrorOf([] { GetWeight("alpha", {2}); });
  EXPECT_THAT(error, StartsWith(Line(-1) + R"(: variable "alpha" already exists)"));
  EXPECT_THAT(error, HasSubstr("created at " + created + "."));

  const VariableScope reuse("", Reuse::kYes);
  error = ErrorOf([] { GetVariable("alpah", {2}); });
  EXPECT_THAT(error, StartsWith(Line(-1) + R"(: variable "alpah" does not exist)"));
  EXPECT_THAT(error, HasSubstr(R"(The nearest is "alpha")"));
  error = ErrorOf([] { GetVariable("alpha", {3}); });
  EXPECT_THAT(error, StartsWith(Line(-1) + ": "));
  EXPECT_THAT(error, HasSubstr("reused as f32[3], but was created as f32[2] at " + created));
}

TEST_F(BuilderTest, AShapeMismatchNamesItsLineAndItsInputs) {
  const Output a = Placeholder("a", kF32, {kAny, 3});
  const Output b = Placeholder("b", kF32, {4, 5});
  std::string error = ErrorOf([&] { a + b; });
  EXPECT_THAT(error, StartsWith(Line(-1) + R"(: Add "Add": the shapes [?, 3] and [4, 5])"));
  EXPECT_THAT(error, AllOf(HasSubstr("f32[?, 3] from " + Line(-4)), HasSubstr(Line(-3))));
  error = ErrorOf([&] { Clip(a, 0, b); });  // Made of several ops.
  EXPECT_THAT(error, StartsWith(Line(-1) + ": "));
}

TEST_F(BuilderTest, RefusalsLeaveTheGraphAndTheScopesAsTheyWere) {
  const Output x = Constant(Floats({2, 3}, {1, 2, 3, 4, 5, 6}));
  const Variable w = GetVariable("w", {2});
  const std::vector<std::pair<std::function<void()>, std::string>> faults = {
      {[&] { MatMul(x, x); }, "[2, 3]"},
      {[&] { Reshape(x, {4, -1}); }, "do not fit"},
      {[&] { Sum(x, {2}); }, "has no axis 2"},
      {[&] { x + Cast(x, kI32); }, "use Cast"},
      {[&] { x + Output(); }, "is empty"},
      {[&] { Assign(w, x); }, "cannot be given f32[2, 3]"},
      {[&] { Assign(Variable(), x); }, "is empty"},
      {[&] { Identity(x, "a//b"); }, "has an empty part"},
      {[&] { Identity(x, "a\nb"); }, "not printable UTF-8"},
      {[&] { Identity(x, "\xff"); }, "not printable UTF-8"},
      {[&] { Identity(x, std::string(5000, 'a')); }, "the limit is 4096"},
      {[] { Placeholder("p", kF32, {-2}); }, "-2"},
      {[] { GetVariable("v", {kAny}); }, "must be known"},
      {[] { GetVariable("v", {1 << 30, 1 << 30}); }, "elements"},
      {[] { GetVariable("v", {}, {.dtype = kI32}); }, "only floats can be trained"},
      {[] { GetVariable("v", {2}, {.initializer = ValuesInit(Tensor())}); }, "initial values"},
      {[] { const DeviceScope placed("cpu"); }, "is not a device"},
  };
  for (const auto& [fault, message] : faults) {
    const std::string error = ErrorOf([&] {
      const VariableScope inner("inner");
      fault();
    });
    EXPECT_THAT(error, AllOf(StartsWith(__FILE__), HasSubstr(message)));
  }
  EXPECT_EQ(GetVariable("v", {}).name(), "v");
  const Output sum = Sum(x);
  EXPECT_EQ(sum.node().source.ToString(), Line(-1));
  EXPECT_THAT(Eval(sum), ElementsAre(21));
  EXPECT_EQ(graph.variables().size(), 2);
}

}  // namespace
}  // namespace belfry

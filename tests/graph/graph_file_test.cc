// Graphs as files: round trips, damage, versions and the verifier.
#include <limits>

#include "absl/strings/str_replace.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/graph_file.h"
#include "belfry/graph/graph_proto.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/registry.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using testing::ElementsAre;

constexpr GraphFormat kFormats[] = {GraphFormat::kBinary, GraphFormat::kText};

// Holds a small graph that halves a variable.
class GraphFileTest : public GraphTest {
 protected:
  GraphFileTest() {
    const Variable w = GetVariable("w", {2}, {.initializer = ConstantInit(3)});
    Group({Assign(w, w * 0.5)}, "step");
  }

  std::string Binary() const { return Must(SerializeGraph(graph)); }
  std::string Text() const { return Must(SerializeGraph(graph, GraphFormat::kText)); }

  // The binary form of what `content` holds, or why it is refused.
  absl::StatusOr<std::string> Reread(std::string_view content) const {
    BELFRY_ASSIGN_OR_RETURN(const Graph loaded, ParseGraph(content, ops));
    return SerializeGraph(loaded);
  }

  OpTable ops = AllOps();
};

TEST_F(GraphFileTest, ALoadedGraphTrainsToTheSameBits) {
  const DeviceScope placed(Cpu(1));
  const Variable filter =
      GetVariable("Größe \"W\"", {3, 3, 2, 4}, {.initializer = [](const Shape&) {
                    return InitialValue{InitialValue::Kind::kNormal, 0, 0.1};
                  }});
  const Output cost = Mean(Square(Convolve(RandomNormal({2, 5, 5, 2}), filter, {.stride = 2})));
  Group({Assign(filter, filter - 0.1 * Gradient(cost, filter))}, "train");
  const auto train = [&](const Graph& which) {
    Session trainer = NewSession(which, {.seed = 9});
    for (int step = 0; step < 3; ++step) {
      EXPECT_OK(trainer.Run({{}, {Must(which.FindOperation("train"))}}));
    }
    return Must(trainer.Get(Must(which.FindVariable(filter.name()))));
  };
  const Scratch folder;
  for (const char* name : {"graph.pb", "graph.pbtxt"}) {
    ASSERT_OK(SaveGraph(graph, folder / name));
    const Graph loaded = Must(LoadGraph(folder / name, ops));
    EXPECT_EQ(Must(SerializeGraph(loaded)), Binary());
    EXPECT_TRUE(train(loaded).SameBits(train(graph)));
  }
  EXPECT_EQ(folder.Read("graph.pbtxt"), Text());
}

TEST_F(GraphFileTest, AwkwardNumbersSurviveBothFormats) {
  using Limits = std::numeric_limits<double>;
  for (const double value : {-0.0, 0.1 + 0.2, Limits::denorm_min(), Limits::max(),
                             -Limits::infinity(), -Limits::quiet_NaN()}) {
    GetVariable(absl::StrCat("v", graph.num_nodes()), {}, {.initializer = ConstantInit(value)});
    Constant(value, kF64);
  }
  Constant(Tensor(kU8, {0, 3}));
  EXPECT_EQ(Must(Reread(Text())), Binary());
  EXPECT_EQ(Must(Reread(Binary())), Binary());
}

TEST_F(GraphFileTest, AnEmptyGraphIsAGraph) {
  for (const GraphFormat format : kFormats) {
    EXPECT_EQ(Must(ParseGraph(Must(SerializeGraph(Graph(), format)), ops)).num_nodes(), 0);
  }
}

TEST_F(GraphFileTest, EveryCutIsRefused) {
  for (const GraphFormat format : kFormats) {
    const std::string whole = Must(SerializeGraph(graph, format));
    // Text may lose its last newline.
    for (size_t size = 0; size + (format == GraphFormat::kText) < whole.size(); ++size) {
      EXPECT_FALSE(ParseGraph(whole.substr(0, size), ops).ok()) << size;
    }
    EXPECT_FALSE(ParseGraph(whole + whole, ops).ok());
  }
}

TEST_F(GraphFileTest, EveryFlippedBitIsRefusedOrChangesNothing) {
  const std::string original = Binary();
  for (const GraphFormat format : kFormats) {
    std::string content = Must(SerializeGraph(graph, format));
    for (size_t bit = 0; bit < 8 * content.size(); ++bit) {
      const char intact = content[bit / 8];
      content[bit / 8] = static_cast<char>(intact ^ (1 << bit % 8));
      // Only text has more than one way to say the same.
      const absl::StatusOr<std::string> read = Reread(content);
      EXPECT_TRUE(!read.ok() || (format == GraphFormat::kText && *read == original)) << bit;
      content[bit / 8] = intact;
    }
  }
}

TEST_F(GraphFileTest, ANewerVersionIsRefusedAsSuch) {
  std::string binary = Binary();
  binary[1] = 2;
  const std::string text = absl::StrReplaceAll(
      Text(), {{"format_version: 1", "format_version: 2"}, {"nodes {", "new_field {"}});
  for (const std::string& content : {binary, text}) {
    EXPECT_ERROR(ParseGraph(content, ops), "format version 2, and this Belfry reads up to 1");
  }
}

TEST_F(GraphFileTest, TextMayBeEditedOnceItsChecksumIsGone) {
  EXPECT_EQ(Must(Reread("\xEF\xBB\xBF# Saved on Windows\r\n" +
                        absl::StrReplaceAll(Text(), {{"\n", "\r\n"}}))),
            Binary());
  const std::string edited = absl::StrReplaceAll(Text(), {{"offset: 3", "offset: 5"}});
  EXPECT_ERROR(ParseGraph(edited, ops), "delete its length and crc32c");
  const Graph loaded =
      Must(ParseGraph(absl::StrReplaceAll(edited, {{"length:", "#"}, {"crc32c:", "#"}}), ops));
  EXPECT_THAT(ValuesOf(Must(NewSession(loaded).Get(loaded.variables()[0]))), ElementsAre(5, 5));
  EXPECT_ERROR(ParseGraph("format_version: 1\ngraph {\n nods {}\n}", ops), "line 3");
  EXPECT_ERROR(ParseGraph("format_version: 1\n# Gr\xF6ssen", ops), "line 2 is not UTF-8");
}

TEST_F(GraphFileTest, TheManualsExampleRuns) {
  const std::string page = Must(internal::ReadFile("docs/graph-files.md", 1 << 20));
  const std::string example = page.substr(page.find("format_version: 1\n"));
  const Graph loaded = Must(ParseGraph(example.substr(0, example.find("```")), ops));
  const RunRequest request{
      {Must(loaded.FindOutput("y"))}, {}, {{Must(loaded.FindOutput("x")), Floats({1, 2}, {0, 1})}}};
  EXPECT_THAT(ValuesOf(Must(NewSession(loaded).Run(request))[0]), AreNear({0, 0.7615942}));
}

TEST_F(GraphFileTest, ErrorsNameTheFile) {
  const Scratch folder;
  EXPECT_ERROR(LoadGraph(folder / "absent.pb", ops), "absent.pb");
  EXPECT_ERROR(LoadGraph(folder.Write("empty.pb", ""), ops), "empty.pb: not a graph");
  EXPECT_ERROR(SaveGraph(graph, folder / "empty.pb/graph.pb"), "graph.pb");
}

// The nodes are 0 Read, 1 Constant, 2 Mul, 3 Assign and 4 Group.
TEST_F(GraphFileTest, TheVerifierRefusesUnsoundGraphs) {
  const proto::GraphDef sound = ToGraphDef(graph);
  proto::GraphDef edited;
  const auto node = [&](int id) { return edited.mutable_nodes(id); };
  const auto variable = [&] { return edited.mutable_variables(0); };
  const auto tensor = [&] { return node(1)->mutable_attrs(0)->mutable_tensor(); };
  const std::vector<std::pair<std::function<void()>, std::string>> faults = {
      {[&] { node(2)->set_op("Launch"); }, R"(its op "Launch" is unknown)"},
      {[&] { node(2)->set_name("w"); }, "another node has this name"},
      {[&] { node(2)->set_name(""); }, "has an empty part"},
      {[&] { node(2)->set_device("cpu:-1"); }, "is not a device"},
      {[&] { node(2)->set_inputs(0, "Mul"); }, "is not an earlier node"},
      {[&] { node(0)->add_control_inputs("step"); }, "is not an earlier node"},
      {[&] { node(2)->add_inputs("w"); }, "it takes 2 inputs, not 3"},
      {[&] { node(4)->set_op("Neg"), node(4)->add_inputs("Assign"); }, "has no value"},
      {[&] { node(3)->set_inputs(0, "Constant"); }, "cannot be given f32[]"},
      {[&] { node(0)->clear_attrs(); }, "is missing or of the wrong kind"},
      {[&] { node(0)->mutable_attrs(0)->set_integer(1); }, "is missing or of the wrong kind"},
      {[&] { node(0)->mutable_attrs(0)->clear_value(); }, "has no value"},
      {[&] { node(0)->mutable_attrs(0)->set_text("v"); }, R"(there is no variable "v")"},
      {[&] { *node(0)->add_attrs() = sound.nodes(0).attrs(0); }, "twice"},
      {[&] { *node(2)->add_attrs() = sound.nodes(0).attrs(0); }, "does not declare"},
      {[&] { tensor()->set_data("abc"); }, "comes with 3 bytes"},
      {[&] { tensor()->mutable_type()->set_dtype("f16"); }, "is not a dtype"},
      {[&] { tensor()->mutable_type()->set_dtype("i32"); }, "the dtypes f32 and i32 differ"},
      {[&] { variable()->mutable_type()->add_shape(-1); }, "must be known"},
      {[&] { variable()->mutable_type()->add_shape(int64_t{1} << 62); }, "elements"},
      {[&] { variable()->set_replica_of("w"); }, "no earlier variable"},
      {[&] { variable()->set_role(static_cast<proto::VariableDef::Role>(3)); }, "is unknown"},
      {[&] { variable()->mutable_initial()->set_kind(proto::InitialValueDef::VALUES); },
       "the initial values have the shape"},
      {[&] { *edited.add_variables() = sound.variables(0); }, "another variable has this name"},
  };
  ASSERT_OK(FromGraphDef(sound, ops));
  for (const auto& [fault, message] : faults) {
    edited = sound;
    fault();
    EXPECT_ERROR(FromGraphDef(edited, ops), message);
  }
}

// Never write these files anew: they stand for those that users keep. Each of two towers has a copy
// of W = [[1, 2], [3, 4]] and the cost Sum(Relu(x W)); "step" subtracts half the all-reduced
// gradient. "edges" convolves x with [1, -3]. The random numbers are those that version 1 drew.
TEST(StoredGraph, Version1StillComputesTheSame) {
  for (const char* path : {"tests/graph/graph-v1.pb", "tests/graph/graph-v1.pbtxt"}) {
    const Graph graph = Must(LoadGraph(path, AllOps()));
    const auto find = [&](const char* name) { return Must(graph.FindOutput(name)); };
    Session session = NewSession(graph, {.seed = 1});
    const RunRequest request{{find("tower1/cost"), find("edges"), find("noise")},
                             {Must(graph.FindOperation("step"))},
                             {{find("x"), Floats({1, 2}, {1, 1})}}};
    const auto variable = [&](const char* name) {
      return ValuesOf(Must(session.Get(Must(graph.FindVariable(name)))));
    };
    const std::vector<Tensor> first = Must(session.Run(request));
    EXPECT_EQ(first[0].At(0), 10);
    EXPECT_THAT(ValuesOf(first[1]), ElementsAre(-2, 1));
    EXPECT_THAT(ValuesOf(first[2]), AreNear({0.9578703, 0.1342385}));
    EXPECT_THAT(variable("start"), AreNear({1.4044423, 1.2707262}));
    EXPECT_THAT(variable("replica1/W"), ElementsAre(0, 1, 2, 3));
    EXPECT_EQ(Must(session.Run(request))[0].At(0), 6);
  }
}

TEST_F(GraphFileTest, KeepsNoFolderOutsideTheProject) {
  for (const char* file :
       {"/home/alice/secret/model.cc", "../../alice/secret/model.cc", "src/model.cc"}) {
    const internal::SourceGuard at({file, 41});
    Identity(GetVariable(absl::StrCat("v", graph.num_nodes()), {}), "y");
  }
  const std::string bytes = Must(SerializeGraph(graph));
  EXPECT_THAT(bytes, testing::Not(testing::HasSubstr("alice")));
  const Graph loaded = Must(ParseGraph(bytes, AllOps()));
  EXPECT_EQ(Must(loaded.FindOutput("y")).node().source.ToString(), "model.cc:41");
  EXPECT_EQ(Must(loaded.FindOutput("y_2")).node().source.ToString(), "src/model.cc:41");
}

}  // namespace
}  // namespace belfry

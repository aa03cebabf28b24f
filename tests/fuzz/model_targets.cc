// ONNX files and the files of torch.save.
#include "belfry/formats/torch_file.h"
#include "belfry/onnx/onnx_model.h"
#include "belfry/proto/onnx.pb.h"
#include "belfry/tests/fuzz/file_bytes.h"
#include "belfry/tests/fuzz/graph_runner.h"
#include "belfry/tests/fuzz/target.h"

namespace belfry::fuzz {
namespace {

namespace onnx = internal::onnx;
using namespace std::string_literals;

struct SeedNode {
  std::string op;
  std::vector<std::string> inputs;
  std::vector<std::pair<std::string, Integers>> attributes;  // One number is no list.
};

// Node i makes the tensor "i", from x [?, 2, 4, 4], the filter w and the integers n.
std::string ModelOf(const std::vector<SeedNode>& nodes) {
  onnx::ModelProto model;
  model.set_ir_version(10);
  model.add_opset_import()->set_version(21);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.add_input()->set_name("x");
  onnx::TypeProto::Tensor& type = *graph.mutable_input(0)->mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx::TensorProto::FLOAT);
  for (const int size : {-1, 2, 4, 4}) type.mutable_shape()->add_dim()->set_dim_value(size);
  onnx::TensorProto& filter = *graph.add_initializer();
  filter.set_name("w");
  filter.set_data_type(onnx::TensorProto::FLOAT);
  for (int axis = 0; axis < 4; ++axis) filter.add_dims(2);
  filter.mutable_float_data()->Resize(16, 0.5);
  onnx::TensorProto& integers = *graph.add_initializer();
  integers.set_name("n");
  integers.set_data_type(onnx::TensorProto::INT64);
  integers.add_dims(2);
  for (const int value : {0, 1}) integers.add_int64_data(value);
  for (const auto& [op, inputs, attributes] : nodes) {
    const std::string name = absl::StrCat(graph.node_size());
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type(op);
    node.mutable_input()->Add(inputs.begin(), inputs.end());
    node.add_output(name);
    graph.add_output()->set_name(name);
    for (const auto& [key, numbers] : attributes) {
      onnx::AttributeProto& attribute = *node.add_attribute();
      attribute.set_name(key);
      attribute.set_type(numbers.size() == 1 ? onnx::AttributeProto::INT
                                             : onnx::AttributeProto::INTS);
      attribute.set_i(numbers[0]);
      attribute.mutable_ints()->Add(numbers.begin(), numbers.end());
    }
  }
  return model.SerializeAsString();
}

const std::vector<std::string> kOperators = {"Add",
                                             "Mul",
                                             "Div",
                                             "Mod",
                                             "Equal",
                                             "Where",
                                             "Expand",
                                             "Tile",
                                             "Range",
                                             "Pad",
                                             "Split",
                                             "Squeeze",
                                             "GatherND",
                                             "ScatterElements",
                                             "TopK",
                                             "OneHot",
                                             "CumSum",
                                             "ReduceProd",
                                             "Gemm",
                                             "Attention",
                                             "LSTM",
                                             "GRU",
                                             "Trilu",
                                             "LayerNormalization",
                                             "BatchNormalization",
                                             "GridSample",
                                             "ConstantOfShape",
                                             "Loop",
                                             "Scan"};

void MutateOnnx(std::string& input, Mutator& mutator) {
  onnx::ModelProto model;
  if (!model.ParseFromString(input) || model.graph().node().empty()) return;
  onnx::GraphProto& graph = *model.mutable_graph();
  onnx::NodeProto& node = mutator.Pick(*graph.mutable_node());
  const std::vector<std::string> names = {"x", "w", "n", "", "0", "1", "2", "3"};
  const auto change = [&](auto& numbers) {
    if (numbers.empty() || mutator.OneIn(8)) numbers.Add(1);
    int64_t& number = mutator.Pick(numbers);
    number = mutator.IntegerFor(number);
  };
  if (mutator.OneIn(4)) {
    node.set_op_type(mutator.Pick(kOperators));
    node.clear_attribute();
  } else if (mutator.OneIn(3)) {
    (node.input().empty() || mutator.OneIn(2) ? *node.add_input()
                                              : mutator.Pick(*node.mutable_input())) =
        mutator.Pick(names);
  } else if (!node.attribute().empty()) {
    onnx::AttributeProto& attribute = mutator.Pick(*node.mutable_attribute());
    change(*attribute.mutable_ints());
    attribute.set_i(attribute.ints(0));
  } else if (!graph.initializer().empty()) {
    change(*mutator.Pick(*graph.mutable_initializer()).mutable_int64_data());
  }
  input = model.SerializeAsString();
}

bool RunOnnx(const std::string& input, const Scratch& folder) {
  const auto model = internal::OnnxModel::Load(folder.Write("model.onnx", input));
  if (!model.ok()) return false;
  model->Describe();
  const absl::StatusOr<internal::FrozenGraph> frozen = model->Freeze();
  if (frozen.ok()) RunIfSmall(frozen->graph, input.size());
  return frozen.ok();
}

}  // namespace

Target OnnxTarget() {
  return {.seeds = {ModelOf({{"Conv", {"x", "w"}, {{"strides", {1, 2}}, {"pads", {1, 0, 1, 1}}}},
                             {"MaxPool", {"0"}, {{"kernel_shape", {2, 2}}, {"ceil_mode", {1}}}},
                             {"ConvTranspose", {"1", "w"}, {{"dilations", {1, 2}}}},
                             {"Shape", {"x"}},
                             {"Resize", {"2", "", "", "3"}}}),
                    ModelOf({{"Shape", {"x"}, {{"start", {0}}}},
                             {"Gather", {"0", "n"}},
                             {"Slice", {"x", "n", "1"}},
                             {"Concat", {"1", "1"}, {{"axis", {0}}}},
                             {"Reshape", {"x", "0"}},
                             {"Unsqueeze", {"4", "n"}}}),
                    ModelOf({{"Transpose", {"x"}, {{"perm", {0, 1, 3, 2}}}},
                             {"MatMul", {"x", "0"}},
                             {"Softmax", {"1"}, {{"axis", {3}}}},
                             {"MatMul", {"2", "x"}},
                             {"ReduceMean", {"3", "n"}}})},
          .dictionary = kOperators,
          .mutate = MutateOnnx,
          .run = RunOnnx};
}

Target TorchTarget() {
  const std::string object =
      "\x80\x02}U\x01wctorch._utils\n_rebuild_tensor_v2\nq\x01(("
      "U\x07storagectorch\nFloatStorage\nU\x01"
      "0U\x03"
      "cpuK\x02tQK\x00K\x02\x85K\x01\x85\x89NtRs."s;
  const std::string values(8, '\0');
  return {.seeds = {"\x80\x02N.\x80\x02N.\x80\x02N." + object +
                        "\x80\x02]U\x01"
                        "0a." +
                        LittleEndian(2, 8) + values,
                    ZipFile({{"a/data.pkl", object}, {"a/data/0", values}})},
          .dictionary = {"ccollections\nOrderedDict\n", "state_dict", "_rebuild_parameter",
                         "HalfStorage", "h\x01"},
          .seal = SealZip,
          .run = [](const std::string& input, const Scratch& folder) {
            return internal::ReadTorchFile(folder.Write("w.pth", input)).ok();
          }};
}

}  // namespace belfry::fuzz

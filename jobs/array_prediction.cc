#include "belfry/jobs/array_prediction.h"

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "belfry/backends/backends.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/config/wrong_call.h"
#include "belfry/formats/byte_source.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/npz_internal.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/graph_data.h"
#include "belfry/graph/scopes.h"
#include "belfry/jobs/job_devices.h"
#include "belfry/onnx/onnx_model.h"
#include "belfry/tasks/output.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

// A cast must keep the values. Bytes are pixels far more often than they are what a float wants.
absl::StatusOr<Tensor> Fitted(const Tensor& array, const std::string& name,
                              const TensorType& wanted) {
  const auto refuse = [&](std::string_view hint) {
    return Invalid("the array ", Quoted(name), " is ", array.type(), ", but the model takes ",
                   wanted, hint);
  };
  if (!array.shape().IsCompatibleWith(wanted.shape)) return refuse("");
  if (array.dtype() == wanted.dtype) return array;
  if (array.dtype() == kU8 && IsFloat(wanted.dtype))
    return refuse("; scale pixels as it expects, usually to [-1, 1]");
  Tensor cast = array.Cast(wanted.dtype);
  if (!IsFloat(wanted.dtype) && !cast.Cast(array.dtype()).SameBits(array))
    return refuse(", which cannot hold its values");
  return cast;
}

// By name. One that gives only the size of the batch, or of other noise, may be left out.
struct Needs {
  std::map<std::string, Output> values;
  std::map<std::string, Output> shapes;
};

Needs NeedsOf(const TowerHandle& tower, const std::vector<Output>& outputs,
              const std::map<int, std::string>& cuts) {
  enum class Need { kNothing, kShape, kValues };
  const GraphData& graph = *tower.graph;
  std::vector<Need> needs(graph.num_nodes());
  for (const Output& output : outputs) needs[output.id()] = Need::kValues;
  Needs found;
  for (int id = graph.num_nodes() - 1; id >= 0; --id) {
    const Node& node = graph.node(id);
    if (needs[id] == Need::kNothing) continue;
    if (cuts.contains(id) || node.op->kind == OpKind::kPlaceholder) {
      const std::string name(cuts.contains(id) ? cuts.at(id)
                                               : absl::StripPrefix(node.name, tower.name + "/"));
      (needs[id] == Need::kValues ? found.values : found.shapes)[name] = {&graph, id};
      continue;
    }
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      Need& need = needs[node.inputs[i]];
      need = std::max(need, i < node.num_data_inputs() ? needs[id] : Need::kShape);
    }
  }
  return found;
}

absl::Status NotOneArray(size_t inputs) {
  return Invalid("it is one array, but the model takes ", inputs, "; save them in an npz file");
}

absl::Status CheckPaths(const fs::path& in, const fs::path& out) {
  if (!HasExtension(out, ".npz"))
    return WrongCall(Invalid("for arrays, --out must name an npz file"));
  if (std::error_code error; !fs::exists(in, error))
    return WrongCall(Invalid(in.string(), " does not exist"));
  return RefuseToOverwrite(in, out);
}

absl::Status RunAndWrite(Session& session, const RunRequest& request,
                         const std::vector<std::string>& names, const fs::path& out) {
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> results, session.Run(request));
  std::map<std::string, Tensor> arrays;
  for (size_t i = 0; i < results.size(); ++i) arrays[names[i]] = results[i];
  CreateParent(out);
  BELFRY_RETURN_IF_ERROR(WriteNpz(out, arrays));
  Log(absl::StrCat("Wrote ", absl::StrJoin(names, ", "), " to ", out.string(), "."));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Feed>> ReadFeeds(const fs::path& in, Needs needs) {
  const bool is_single = HasExtension(in, ".npy");
  if (is_single && needs.values.size() != 1) return NotOneArray(needs.values.size());
  BELFRY_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                          is_single ? std::vector{needs.values.begin()->first} : ListNpz(in));
  for (const std::string& name : names) {
    if (auto given = needs.shapes.extract(name)) needs.values.insert(std::move(given));
  }
  std::vector<Feed> feeds;
  for (const auto& [name, input] : needs.values) {
    if (std::ranges::count(names, name) == 0) {
      return Invalid("it has no array ", Quoted(name), ", which the model takes as ", input.type(),
                     "; it has ", absl::StrJoin(names, ", "));
    }
    BELFRY_ASSIGN_OR_RETURN(const Tensor array, is_single ? ReadNpy(in) : ReadNpzArray(in, name));
    BELFRY_ASSIGN_OR_RETURN(const Tensor value, Fitted(array, name, input.type()));
    feeds.push_back({input, value});
  }
  for (const auto& [name, input] : needs.shapes) {
    Shape shape = input.shape();
    if (!feeds.empty() && feeds[0].node.rank() > 0 && shape.rank() > 0 && shape[0] == kAny) {
      shape[0] = feeds[0].value.shape()[0];
    }
    if (!shape.is_known())
      return Invalid("it has no array ", Quoted(name), ", whose sizes the model needs");
    feeds.push_back({input, Tensor(input.dtype(), shape)});
  }
  return feeds;
}

}  // namespace

bool IsArrayFile(const fs::path& path) {
  return HasExtension(path, ".npz") || HasExtension(path, ".npy");
}

absl::Status PredictArrays(const Inference& inference, const ExportOptions& ports,
                           const fs::path& in, const fs::path& out) {
  BELFRY_RETURN_IF_ERROR(CheckPaths(in, out));
  const TowerHandle& tower = inference.towers()[0];
  RunRequest request{.run_count = 0, .full_precision = true};
  for (const std::string& name : ports.outputs) {
    BELFRY_ASSIGN_OR_RETURN(request.fetches.emplace_back(), tower.Find(name));
  }
  std::map<int, std::string> cuts;
  for (const std::string& name : ports.inputs) {
    BELFRY_ASSIGN_OR_RETURN(const Output cut, tower.Find(name));
    cuts[cut.id()] = name;
  }
  absl::StatusOr<std::vector<Feed>> feeds = ReadFeeds(in, NeedsOf(tower, request.fetches, cuts));
  if (!feeds.ok()) return WithContext(feeds.status(), in.string());
  request.feeds = *std::move(feeds);
  return RunAndWrite(inference.session(), request, ports.outputs, out);
}

absl::Status PredictArraysByOnnx(const fs::path& file, const DeviceName& device, const fs::path& in,
                                 const fs::path& out) {
  constexpr int64_t kMaxKnownElements = 1024;
  BELFRY_RETURN_IF_ERROR(CheckPaths(in, out));
  const absl::StatusOr<OnnxModel> model = OnnxModel::Load(file);
  BELFRY_RETURN_IF_ERROR(WrongCallIfNotFound(model.status()));
  std::vector<OnnxPort> ports = model->inputs();
  std::erase_if(ports, [](const OnnxPort& port) { return !port.dtype.ok(); });
  const bool is_single = HasExtension(in, ".npy");
  if (is_single && ports.size() != 1) return NotOneArray(ports.size());
  BELFRY_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                          is_single ? std::vector{ports[0].name} : ListNpz(in));

  const Graph graph;
  const GraphScope scope(graph);
  const DeviceScope placed(device);
  const SourceGuard in_file({graph.data().Intern(file.filename().string())});
  OnnxRequest import;
  RunRequest request{.run_count = 0, .full_precision = true};
  for (const auto& [name, dtype, shape] : ports) {
    if (std::ranges::count(names, name) == 0)
      return Invalid(in.string(), " has no array ", Quoted(name),
                     ", which the model takes; it has ", absl::StrJoin(names, ", "));
    BELFRY_ASSIGN_OR_RETURN(const Tensor array, is_single ? ReadNpy(in) : ReadNpzArray(in, name));
    BELFRY_ASSIGN_OR_RETURN(
        const Tensor value,
        InFile(in, Fitted(array, name, {*dtype, shape.value_or(array.shape())})));
    request.feeds.push_back(
        {import.inputs[name] = Placeholder("input", *dtype, value.shape()), value});
    if (value.shape().rank() <= 1 && value.num_elements() <= kMaxKnownElements)
      import.known[name] = value;
  }
  for (const OnnxPort& port : model->outputs()) import.outputs.push_back(port.name);
  BELFRY_ASSIGN_OR_RETURN(request.fetches, model->Import(import));
  Session session = NewSession(graph, {.gpu = {.tf32 = false}});
  BELFRY_RETURN_IF_ERROR(OpenDevices(session));
  return RunAndWrite(session, request, import.outputs, out);
}

}  // namespace belfry::internal

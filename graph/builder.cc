#include "belfry/graph/builder.h"

#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/core_ops.h"
#include "belfry/graph/layer_updates.h"
#include "belfry/graph/scopes.h"

namespace belfry {
namespace {

using internal::Emit;

const OpDef kPlaceholder{
    .name = "Placeholder",
    .inputs = 0,
    .attrs = {{"dtype", AttrKind::kText}, {"shape", AttrKind::kIntegers}},
    .kind = OpKind::kPlaceholder,
    .infer = [](const ShapeContext& c) -> absl::StatusOr<TensorType> {
      BELFRY_ASSIGN_OR_RETURN(const DType dtype, internal::DTypeAttr(c.attrs));
      return TensorType{dtype, Shape(c.attrs.integers("shape"))};
    },
};

const OpDef kConstant{
    .name = "Constant",
    .inputs = 0,
    .attrs = {{"value", AttrKind::kTensor}},
    .kind = OpKind::kConstant,
    .infer = [](const ShapeContext& c) { return c.attrs.tensor("value").type(); },
};

const OpDef kIdentity{
    .name = "Identity",
    .kind = OpKind::kView,
    .infer = internal::SameAsFirstInput,
    .gradient = [](const GradientContext& c) { return c.gradient; },
};

const OpDef kGroup{.name = "Group", .inputs = 0, .kind = OpKind::kGroup};

const OpDef kRead{
    .name = "Read", .inputs = 0, .attrs = {{"variable", AttrKind::kText}}, .kind = OpKind::kRead};

const OpDef kAssign{
    .name = "Assign", .attrs = {{"variable", AttrKind::kText}}, .kind = OpKind::kAssign};

}  // namespace

CallSite::CallSite(Location location)
    : outer_file_(internal::CurrentSource().file), outer_line_(internal::CurrentSource().line) {
  if (outer_file_.empty()) {
    internal::SetCurrentSource({location.file_name(), static_cast<int>(location.line())});
  }
}

CallSite::~CallSite() { internal::SetCurrentSource({outer_file_, outer_line_}); }

Output AddOp(const OpDef& op, const std::vector<Output>& inputs, Attrs attrs, Location location) {
  const CallSite site(location);
  return Emit(op, inputs, std::move(attrs));
}

Output Placeholder(std::string_view name, DType dtype, const Shape& shape, Location location) {
  const CallSite site(location);
  return Emit(
      kPlaceholder, {},
      {{"dtype", std::string(DTypeName(dtype))}, {"shape", Integers(shape.begin(), shape.end())}},
      name);
}

Output Constant(const Tensor& value, Location location) {
  return AddOp(kConstant, {}, {{"value", value.Clone()}}, location);
}

Output Constant(double value, DType dtype, Location location) {
  return AddOp(kConstant, {}, {{"value", Tensor::Scalar(value, dtype)}}, location);
}

Output Identity(Input x, std::string_view name) {
  const CallSite site(x);
  return Emit(kIdentity, std::vector<Output>{x}, {}, name);
}

Layer Named(std::string name) {
  return [name = std::move(name)](Input x) { return Identity(x, name); };
}

Operation Group(const std::vector<Operation>& operations, std::string_view name,
                Location location) {
  const CallSite site(location);
  const ControlDependencies members(operations);
  return Emit(kGroup, {}, {}, name);
}

Operation Assign(const Variable& variable, Input value) {
  const CallSite site(value);
  internal::RequireCurrent(variable);
  const ControlDependencies layers(variable.role() == VariableRole::kTrainable
                                       ? internal::UpdatesDueWith(value)
                                       : std::vector<Operation>());
  const DeviceScope beside(variable.device());
  return AddOp(kAssign, {value}, {{"variable", variable.name()}});
}

Output Variable::Read(Location location) const {
  const CallSite site(location);
  internal::RequireCurrent(*this);
  return Emit(kRead, {}, {{"variable", name()}},
              std::string_view(name()).substr(name().rfind('/') + 1));
}

namespace internal {

Output IntegerConstant(int64_t value, DType dtype, Location location) {
  Tensor exact(kI64, {});
  exact.values<int64_t>()[0] = value;
  return Constant(exact.Cast(dtype), location);
}

std::vector<const OpDef*> CoreOps() {
  return {&kPlaceholder, &kConstant, &kIdentity, &kGroup, &kRead, &kAssign};
}

absl::StatusOr<DType> DTypeAttr(const Attrs& attrs) {
  if (const std::optional<DType> dtype = ParseDType(attrs.text("dtype"))) return *dtype;
  return Invalid(Quoted(attrs.text("dtype")), " is not a dtype");
}

absl::StatusOr<TensorType> SameAsFirstInput(const ShapeContext& context) {
  return context.inputs[0];
}

}  // namespace internal
}  // namespace belfry

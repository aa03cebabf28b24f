#include "belfry/ops/collective_ops.h"

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/tower_context.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_lists.h"

namespace belfry {
namespace {

constexpr int kMaxMembers = 1 << 16;

Output Gradient(const GradientContext& c) {
  const int rank = static_cast<int>(c.attrs.integer("rank"));
  const Output sum = AllReduce(c.gradient, {c.attrs.text("group") + "/gradient", rank,
                                            static_cast<int>(c.attrs.integer("size"))});
  const int64_t root = c.attrs.integer("root");
  if (root < 0 || root == rank) return sum;
  // Zeros that depend on the sum, so that this rank takes part in the next derivative too.
  return Select(Constant(0, sum.dtype()), sum, 0);
}

OpDef CollectiveOp(std::string name, bool rooted) {
  return {
      .name = std::move(name),
      .attrs = {{"group", AttrKind::kText},
                {"rank", AttrKind::kInteger},
                {"size", AttrKind::kInteger},
                {"root", AttrKind::kInteger}},
      .kind = OpKind::kCollective,
      .infer = [rooted](const ShapeContext& c) -> absl::StatusOr<TensorType> {
        const int64_t size = c.attrs.integer("size");
        const int64_t root = c.attrs.integer("root");
        if (size > kMaxMembers) return Invalid("a group has at most ", kMaxMembers, " members");
        if (!rooted && root != -1) return Invalid("it has no root");
        for (const int64_t rank : {c.attrs.integer("rank"), rooted ? root : 0}) {
          if (rank < 0 || rank >= size) return Invalid("a group of ", size, " has no rank ", rank);
        }
        if (!rooted && !IsFloat(c.dtype(0))) return Invalid("it takes floats, not ", c.dtype(0));
        return c.inputs[0];
      },
      .gradient = Gradient,
  };
}

const OpDef kAllReduce = CollectiveOp("AllReduce", false);
const OpDef kBroadcast = CollectiveOp("Broadcast", true);

Output Join(const OpDef& op, const Input& x, const Membership& member, int root) {
  const CallSite site(x);
  const int use =
      internal::CurrentGraph().CountUse(absl::StrCat("rank ", member.rank, " of ", member.group));
  return AddOp(op, {x},
               {{"group", absl::StrCat(member.group, "#", use)},
                {"rank", int64_t{member.rank}},
                {"size", int64_t{member.size}},
                {"root", int64_t{root}}});
}

}  // namespace

Membership AcrossTowers(std::string_view name, Location location) {
  const CallSite site(location);
  const TowerContext* tower = TowerContext::Current();
  if (tower == nullptr) internal::Fail("a collective across towers must be built inside a tower");
  // Sets of towers that differ in kind or number never meet.
  return {absl::StrCat(tower->is_training() ? "" : "inference/", "towers", tower->count(), "/",
                       internal::CurrentState().variable_scope, name),
          tower->index(), tower->count()};
}

Output AllReduce(Input x, const Membership& member) { return Join(kAllReduce, x, member, -1); }

Output Broadcast(Input x, const Membership& member, int root) {
  return Join(kBroadcast, x, member, root);
}

std::vector<const OpDef*> internal::CollectiveOps() { return {&kAllReduce, &kBroadcast}; }

}  // namespace belfry

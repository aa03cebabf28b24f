// The update of a table by the gradients of lookups, which touches each of their rows once.
//
// GroupLookups takes the indices of some terms, whose lookups are numbered one after another. It
// gives the number of rows that they name; each such row and its first lookup; and for each lookup
// the next of its row, or -1.
//
// UpdateRows takes the table, each term's gradients, some scalars, and those groups. Its attribute
// "program" is a loop over the table, the terms as dense tables, and the scalars, with an op and
// two slots for each step.
#include <algorithm>
#include <bit>

#include "belfry/backends/cpu/kernels.h"
#include "belfry/backends/cpu/loop_evaluator.h"
#include "belfry/backends/cpu/products/moves.h"
#include "belfry/backends/reference/kernels.h"
#include "belfry/base/status.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kBatchFloats = 1024;  // Of the rows that are updated at once.

template <typename T>
struct Groups {
  Groups(T* data, int64_t lookups)
      : count(*data), rows(data + 1), firsts(rows + lookups), nexts(firsts + lookups) {}

  T& count;
  T* rows;
  T* firsts;
  T* nexts;
};

class GroupingKernel final : public Kernel {
 public:
  explicit GroupingKernel(const OpSpec& spec)
      : spec_(spec),
        lookups_(spec.output.shape[0] / 3),
        bits_(std::bit_width(static_cast<uint64_t>(lookups_)) + 1) {}

  int64_t scratch_bytes() const override {
    return (sizeof(int32_t) << bits_) + lookups_ * sizeof(int32_t);
  }

  // By a hash table of the groups, with linear probing.
  absl::Status Run(const KernelArgs& args) override {
    const Groups groups(args.output<int64_t>(), lookups_);
    const std::span table(static_cast<int32_t*>(args.scratch), size_t{1} << bits_);
    int32_t* const lasts = table.data() + table.size();
    std::ranges::fill(table, -1);
    std::fill_n(args.output<int64_t>(), 3 * lookups_ + 1, -1);
    int32_t count = 0;
    int32_t lookup = 0;
    for (size_t term = 0; term < spec_.inputs.size(); ++term) {
      const TensorType& type = spec_.inputs[term];
      BELFRY_RETURN_IF_ERROR(reference::CheckIndices(type, args.inputs[term],
                                                     spec_.attrs.integer("rows"), spec_.attrs));
      for (int64_t i = 0, end = type.shape.num_elements(); i < end; ++i, ++lookup) {
        const int64_t row = reference::IndexAt(type.dtype, args.inputs[term], i);
        uint64_t place = static_cast<uint64_t>(row) * 0x9E3779B97F4A7C15 >> (64 - bits_);
        while (table[place] >= 0 && groups.rows[table[place]] != row)
          place = (place + 1) & (table.size() - 1);
        if (table[place] < 0) {
          groups.rows[count] = row;
          groups.firsts[count] = lookup;
          table[place] = count++;
        } else {
          groups.nexts[lasts[table[place]]] = lookup;
        }
        lasts[table[place]] = lookup;
      }
    }
    groups.count = count;
    return absl::OkStatus();
  }

 private:
  OpSpec spec_;
  int64_t lookups_;
  int bits_;
};

LoopProgram ProgramOf(const OpSpec& spec, int64_t floats) {
  LoopProgram loop = {.shape = {floats}};
  loop.inputs.resize(1 + spec.attrs.integer("terms"), loop.shape);
  loop.inputs.resize(spec.inputs.size() - 1);
  const Integers& code = spec.attrs.integers("program");
  for (size_t i = 0; i < code.size(); i += 3)
    loop.ops.push_back({static_cast<Elementwise>(code[i]),
                        {static_cast<int>(code[i + 1]), static_cast<int>(code[i + 2])}});
  loop.results = {{static_cast<int>(loop.inputs.size() + loop.ops.size()) - 1}};
  return loop;
}

class UpdateKernel final : public Kernel {
 public:
  UpdateKernel(const OpSpec& spec, int threads)
      : table_floats_(spec.output.shape.num_elements()),
        width_(table_floats_ / spec.output.shape[0]),
        batch_(DivideUp(kBatchFloats, width_)),
        terms_(static_cast<int>(spec.attrs.integer("terms"))),
        loop_(ProgramOf(spec, batch_ * width_)),
        threads_(threads) {
    for (int term = 1; term <= terms_; ++term)
      starts_.push_back(starts_.back() + spec.inputs[term].shape.num_elements() / width_);
    scratch_.Add(loop_.scratch_floats());
    rows_ = scratch_.Add((1 + terms_) * batch_ * width_);
  }

  int64_t scratch_bytes() const override { return scratch_.size() * threads_ * sizeof(float); }
  bool MayOverwrite(int input, int /*output*/) const override { return input == 0; }

  bool TakeShare(int index, int shares) override {
    share_ = {index, shares};
    return true;
  }

  absl::Status Run(const KernelArgs& args) override {
    constexpr int64_t kTaskBatches = 64;
    if (args.input(0) != args.output()) std::copy_n(args.input(0), table_floats_, args.output());
    const Groups groups(static_cast<const int64_t*>(args.inputs.back()), starts_.back());
    const Range tasks =
        Share(share_.first, share_.second, DivideUp(groups.count, kTaskBatches * batch_));
    args.pool->ParallelFor(tasks.size(), [&](int64_t task, int thread) {
      const Range all = Piece(tasks.begin + task, kTaskBatches * batch_, groups.count);
      for (int64_t first = all.begin; first < all.end; first += batch_) {
        Update(args, groups, {first, std::min(first + batch_, all.end)},
               static_cast<float*>(args.scratch) + thread * scratch_.size());
      }
    });
    return absl::OkStatus();
  }

 private:
  void Update(const KernelArgs& args, const Groups<const int64_t>& groups, Range batch,
              float* scratch) const {
    const auto own = [&](int input, int64_t group) {
      return scratch + rows_ + (input * batch_ + group - batch.begin) * width_;
    };
    const auto in_table = [&](int64_t group) {
      return args.output() + groups.rows[group] * width_;
    };
    std::fill(own(1, batch.begin), own(1 + terms_, batch.begin), 0.0F);
    for (int64_t group = batch.begin; group < batch.end; ++group) {
      for (int64_t i = 0; i < width_ && group + batch_ < groups.count; i += kLineFloats)
        __builtin_prefetch(in_table(group + batch_) + i, 0, 2);
      CopyRows({in_table(group), 0}, 1, width_, {own(0, group), 0});
      int term = 1;
      for (int64_t lookup = groups.firsts[group]; lookup >= 0; lookup = groups.nexts[lookup]) {
        while (lookup >= starts_[term]) ++term;
        AddRows({args.input(term) + (lookup - starts_[term - 1]) * width_, 0}, 1, width_,
                {own(term, group), 0});
      }
    }
    LoopEvaluator::Operands operands;
    for (int i = 0; i + 1 < std::ssize(args.inputs); ++i)
      operands.inputs[i] = i <= terms_ ? own(i, batch.begin) : args.input(i);
    operands.results[0] = own(0, batch.begin);
    loop_.Run(operands, {0, batch.size() * width_}, scratch);
    for (int64_t group = batch.begin; group < batch.end; ++group)
      CopyRows({own(0, group), 0}, 1, width_, {in_table(group), 0});
  }

  int64_t table_floats_;
  int64_t width_;
  int64_t batch_;  // In rows.
  int terms_;
  LoopEvaluator loop_;
  int threads_;
  std::pair<int, int> share_ = {0, 1};
  std::vector<int64_t> starts_ = {0};  // The first lookup of each term, and then their number.
  ScratchLayout scratch_;              // Each thread's. The loop's comes first.
  int64_t rows_;
};

}  // namespace

void AddRowUpdateKernels(KernelTable& table) {
  table["belfry.GroupLookups"] = [](const OpSpec& spec, int /*threads*/) {
    return std::make_unique<GroupingKernel>(spec);
  };
  table["belfry.UpdateRows"] = [](const OpSpec& spec, int threads) {
    return std::make_unique<UpdateKernel>(spec, threads);
  };
}

}  // namespace belfry::internal::cpu

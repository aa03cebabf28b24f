// Attention and its gradient. A few queries' scores against all keys live in a thread's scratch,
// and the gradient computes them again from the log-sum-exp, so no tensor of all scores exists.
// Heads are read and written where they lie, and a causal block stops at its last visible key.
#include <algorithm>
#include <array>

#include "belfry/backends/cpu/kernels.h"
#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/backends/cpu/products/gemm.h"
#include "belfry/backends/cpu/products/moves.h"
#include "belfry/backends/cpu/row_ops.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kRows = 48;              // Queries whose scores exist at a time.
constexpr int64_t kTaskRows = 16 * kRows;  // Of the forward pass.
constexpr int64_t kDepth = 128;            // A panel of b this deep fits the L1 cache.

using Matrix = Rows<const float>;

Matrix Read(const Rows<float>& rows) { return {rows.data, rows.stride}; }

// Cuts it into panels.
void Multiply(const GemmBlock& whole) {
  GemmBlock block = whole;
  for (int64_t step = 0; step < whole.k; step += kDepth) {
    block.k = std::min(kDepth, whole.k - step);
    block.a = whole.a + step * (whole.transpose_a ? whole.a_stride : 1);
    block.add = whole.add || step > 0;
    for (int64_t column = 0; column < whole.n; column += kPanel) {
      block.n = std::min(kPanel, whole.n - column);
      block.b = whole.b + step * whole.b_stride + column;
      block.c = whole.c + column;
      Gemm(block);
    }
  }
}

// c[m, n] = a[m, k] b[k, n]
void Product(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, Rows<float> c) {
  Multiply({m, n, k, a.data, a.stride, false, b.data, b.stride, c.data, c.stride});
}

// c[m, n] += the transpose of a[k, m], times b[k, n]
void AddTransposedProduct(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, Rows<float> c) {
  Multiply({m, n, k, a.data, a.stride, true, b.data, b.stride, c.data, c.stride, true});
}

void Scale(Rows<float> x, int64_t rows, int64_t columns, float factor) {
  for (int64_t row = 0; row < rows; ++row) {
    float* const values = x.data + row * x.stride;
#pragma omp simd
    for (int64_t i = 0; i < columns; ++i) values[i] *= factor;
  }
}

// Of a tensor [batch, length, heads, size].
struct Layout {
  explicit Layout(const Shape& shape) : length(shape[1]), heads(shape[2]), size(shape[3]) {}

  // One head's rows, from `first` on.
  template <typename T>
  Rows<T> Of(T* data, int64_t sample, int64_t head, int64_t first = 0) const {
    return {data + ((sample * length + first) * heads + head) * size, heads * size};
  }

  int64_t length;
  int64_t heads;
  int64_t size;
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const OpSpec& spec, bool is_gradient, int threads)
      : is_gradient_(is_gradient),
        is_causal_(spec.attrs.integer("causal") != 0),
        scale_(static_cast<float>(spec.attrs.number("scale"))),
        batch_(spec.inputs[0].shape[0]),
        q_(spec.inputs[0].shape),
        k_(spec.inputs[1].shape),
        v_(spec.inputs[2].shape),
        y_(Shape{batch_, q_.length, q_.heads, v_.size}),
        // An odd number of lines, so that rows do not evict each other.
        stride_((DivideUp(k_.length, kLineFloats) | 1) * kLineFloats),
        function_(RowFunctionFor(is_gradient ? RowOp::kAttentionSlopes : RowOp::kAttentionWeights)),
        threads_(threads) {
    if (std::ssize(spec.inputs) > (is_gradient ? 6 : 3)) {
      bias_ = static_cast<int>(spec.inputs.size()) - 1;
      const Shape& shape = spec.inputs.back().shape;
      for (int axis = 0; axis < 4; ++axis)
        bias_strides_[axis] = shape[axis] == 1 ? 0 : shape.Subshape(axis + 1, 4).num_elements();
    }
    keys_ = scratch_.Add(k_.size * stride_);
    scores_ = scratch_.Add(kRows * stride_);
    values_ = scratch_.Add(is_gradient ? v_.size * stride_ : 0);
    slopes_ = scratch_.Add(is_gradient ? kRows * stride_ : 0);
  }

  int64_t scratch_bytes() const override { return scratch_.size() * threads_ * sizeof(float); }

  absl::Status Run(const KernelArgs& args) override {
    const int64_t heads = is_gradient_ ? k_.heads : q_.heads;
    const int64_t pieces = is_gradient_ ? 1 : DivideUp(q_.length, kTaskRows);
    args.pool->ParallelFor(batch_ * heads * pieces, [&](int64_t index, int thread) {
      const Task task = {args, static_cast<float*>(args.scratch) + thread * scratch_.size(),
                         index / pieces / heads, index / pieces % heads};
      is_gradient_ ? Backward(task) : Forward(task, Piece(index % pieces, kTaskRows, q_.length));
    });
    return absl::OkStatus();
  }

 private:
  struct Task {
    const KernelArgs& args;
    float* scratch;
    int64_t sample;
    int64_t head;
  };

  // How many keys the queries before `end` see.
  int64_t KeysBefore(int64_t end) const {
    return is_causal_ ? std::min(end, k_.length) : k_.length;
  }
  Rows<float> Scratch(const Task& task, int64_t place, int64_t row = 0) const {
    return {task.scratch + place + row * stride_, stride_};
  }
  int64_t PlaceOfLogSum(const Task& task, int64_t query) const {
    return (task.sample * q_.heads + task.head) * q_.length + query;
  }

  void PrepareKeys(const Task& task, int64_t key_head, int64_t count) const {
    Transpose(k_.Of(task.args.input(1), task.sample, key_head), count, k_.size,
              Scratch(task, keys_));
    Scale(Scratch(task, keys_), k_.size, count, scale_);
  }

  void ComputeScores(const Task& task, Range queries) const {
    const int64_t keys = KeysBefore(queries.end);
    Product(queries.size(), keys, q_.size,
            q_.Of(task.args.input(0), task.sample, task.head, queries.begin),
            Read(Scratch(task, keys_)), Scratch(task, scores_));
    for (int64_t query = queries.begin; bias_ > 0 && query < queries.end; ++query) {
      const float* const bias = task.args.input(bias_) + task.sample * bias_strides_[0] +
                                task.head * bias_strides_[1] + query * bias_strides_[2];
      float* const scores = Scratch(task, scores_, query - queries.begin).data;
      if (bias_strides_[3] == 0) {
        for (int64_t key = 0; key < keys; ++key) scores[key] += *bias;
      } else {
        AddRows({bias, 0}, 1, keys, {scores, 0});
      }
    }
  }

  void Forward(const Task& task, Range all) const {
    const int64_t key_head = task.head / (q_.heads / k_.heads);
    PrepareKeys(task, key_head, KeysBefore(all.end));
    for (int64_t first = all.begin; first < all.end; first += kRows) {
      const Range queries = {first, std::min(first + kRows, all.end)};
      const int64_t keys = KeysBefore(queries.end);
      ComputeScores(task, queries);
      for (int64_t query = first; query < queries.end; ++query) {
        float* const weights = Scratch(task, scores_, query - first).data;
        const int64_t seen = KeysBefore(query + 1);
        function_(
            {.out = {weights, task.args.output(1) + PlaceOfLogSum(task, query)}, .size = seen});
        std::fill(weights + seen, weights + keys, 0.0F);
      }
      Product(queries.size(), v_.size, keys, Read(Scratch(task, scores_)),
              v_.Of(task.args.input(2), task.sample, key_head),
              y_.Of(task.args.output(0), task.sample, task.head, first));
    }
  }

  // A task owns one head of the keys, and adds to its gradients in the order of the queries.
  void Backward(Task task) const {
    const int64_t key_head = task.head;
    const Rows<float> dk = k_.Of(task.args.output(1), task.sample, key_head);
    const Rows<float> dv = v_.Of(task.args.output(2), task.sample, key_head);
    for (int64_t key = 0; key < k_.length; ++key) {
      std::fill_n(dk.data + key * dk.stride, k_.size, 0.0F);
      std::fill_n(dv.data + key * dv.stride, v_.size, 0.0F);
    }
    PrepareKeys(task, key_head, k_.length);
    Transpose(v_.Of(task.args.input(2), task.sample, key_head), v_.length, v_.size,
              Scratch(task, values_));
    const Matrix weights = Read(Scratch(task, scores_));
    const Matrix slopes = Read(Scratch(task, slopes_));
    const int64_t group = q_.heads / k_.heads;
    for (task.head = key_head * group; task.head < (key_head + 1) * group; ++task.head) {
      for (int64_t first = 0; first < q_.length; first += kRows) {
        const int64_t rows = std::min(kRows, q_.length - first);
        const int64_t keys = KeysBefore(first + rows);
        const Matrix dy = y_.Of(task.args.input(5), task.sample, task.head, first);
        const Rows<float> dq = q_.Of(task.args.output(0), task.sample, task.head, first);
        ComputeSlopes(task, {first, first + rows}, dy);
        Product(rows, q_.size, keys, slopes, k_.Of(task.args.input(1), task.sample, key_head), dq);
        Scale(dq, rows, q_.size, scale_);
        AddTransposedProduct(keys, k_.size, rows, slopes,
                             q_.Of(task.args.input(0), task.sample, task.head, first), dk);
        AddTransposedProduct(keys, v_.size, rows, weights, dy, dv);
      }
    }
    Scale(dk, k_.length, k_.size, scale_);
  }

  // Leaves the weights in the place of the scores.
  void ComputeSlopes(const Task& task, Range queries, Matrix dy) const {
    const int64_t keys = KeysBefore(queries.end);
    const Matrix y = y_.Of(task.args.input(3), task.sample, task.head, queries.begin);
    ComputeScores(task, queries);
    Product(queries.size(), keys, v_.size, dy, Read(Scratch(task, values_)),
            Scratch(task, slopes_));
    for (int64_t row = 0; row < queries.size(); ++row) {
      float mean = 0;
      Dots(y.data + row * y.stride, dy.data + row * dy.stride, 1, v_.size, &mean);
      const Row own = {.in = {task.args.input(4) + PlaceOfLogSum(task, queries.begin + row), &mean},
                       .out = {Scratch(task, scores_, row).data, Scratch(task, slopes_, row).data},
                       .size = KeysBefore(queries.begin + row + 1)};
      function_(own);
      for (float* const values : {own.out[0], own.out[1]})
        std::fill(values + own.size, values + keys, 0.0F);
    }
  }

  bool is_gradient_;
  bool is_causal_;
  float scale_;
  int64_t batch_;
  Layout q_;
  Layout k_;
  Layout v_;
  Layout y_;
  int64_t stride_;  // Of the rows in scratch, which run along the keys.
  RowFunction function_;
  int threads_;
  int bias_ = 0;  // Which input it is, or 0.
  std::array<int64_t, 4> bias_strides_ = {};
  ScratchLayout scratch_;  // Each thread's.
  int64_t keys_ = 0;       // Transposed and scaled.
  int64_t scores_ = 0;
  int64_t values_ = 0;  // Transposed.
  int64_t slopes_ = 0;
};

KernelOr Attend(bool is_gradient, const OpSpec& spec, int threads) {
  return std::make_unique<AttentionKernel>(spec, is_gradient, threads);
}

}  // namespace

void AddAttentionKernels(KernelTable& table) {
  table["belfry.Attention"] = std::bind_front(Attend, false);
  table["belfry.AttentionGrad"] = std::bind_front(Attend, true);
}

}  // namespace belfry::internal::cpu

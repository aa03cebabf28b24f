#include "belfry/backends/cpu/products/onednn.h"

#include <algorithm>
#include <array>
#include <exception>
#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <stdexcept>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/runtime/device/threads.h"

namespace belfry::internal::cpu {
namespace {

using Layout = dnnl::memory::desc;

// Each instruction set's number has the bits of those that it includes.
bool MayUse(unsigned isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; }
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;

dnnl::memory::data_type TypeOf(Storage storage) {
  return storage == Storage::kF32 ? kFloat : dnnl::memory::data_type::bf16;
}

const dnnl::engine& Engine() {
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

dnnl::primitive_attr Attributes() {
  dnnl::primitive_attr attributes;
  // The library's own scratchpad is shared between threads that run equal primitives.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_deterministic(true);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

// The order of oneDNN's sums depends on the number of threads that it is told of. So it is told a
// fixed one, and the pool's threads share those parts. Each part of a long sum costs a buffer.
constexpr int kParts = 32;
constexpr int kPartsOfLongSums = 16;

int PartsOf(ConvPass pass) { return pass == ConvPass::kFilterGrad ? kPartsOfLongSums : kParts; }

// Lends a ThreadPool to oneDNN.
class PoolAdapter final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit PoolAdapter(int threads) : threads_(threads) {}
  void set_pool(ThreadPool* pool) { pool_ = pool; }

  int get_num_threads() const override { return threads_; }
  bool get_in_parallel() const override { return in_parallel_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int tasks, const std::function<void(int, int)>& body) override {
    if (in_parallel_) {
      for (int task = 0; task < tasks; ++task) body(task, tasks);
      return;
    }
    pool_->ParallelFor(tasks, [&](int64_t task, int) {
      in_parallel_ = true;
      body(static_cast<int>(task), tasks);
      in_parallel_ = false;
    });
  }

 private:
  static inline thread_local bool in_parallel_ = false;
  int threads_;
  ThreadPool* pool_ = nullptr;
};

struct Operand {
  int role;  // DNNL_ARG_*
  Layout layout;
};

// Runs one primitive on the kernel's inputs, in order, and on its output.
class PrimitiveKernel final : public Kernel {
 public:
  PrimitiveKernel(const dnnl::primitive_desc_base& descriptor, const std::vector<Operand>& operands,
                  int threads)
      : adapter_(threads),
        stream_(dnnl::threadpool_interop::make_stream(Engine(), &adapter_)),
        primitive_(descriptor.get()),
        inputs_(operands.size() - 1),
        scratch_bytes_(static_cast<int64_t>(descriptor.scratchpad_desc().get_size())) {
    for (const Operand& operand : operands) Bind(operand);
    if (scratch_bytes_ > 0) Bind({DNNL_ARG_SCRATCHPAD, descriptor.scratchpad_desc()});
  }

  void AddPacking(Packing packing) { packings_.push_back(std::move(packing)); }
  std::vector<Packing> TakePackings() override { return std::exchange(packings_, {}); }
  int64_t scratch_bytes() const override { return scratch_bytes_; }

  std::string algorithm() const override { return "oneDNN"; }

  absl::Status Run(const KernelArgs& args) override {
    adapter_.set_pool(args.pool);
    try {
      auto memory = memories_.begin();
      for (const void* input : args.inputs.first(inputs_)) {
        (memory++)->set_data_handle(const_cast<void*>(input));
      }
      (memory++)->set_data_handle(args.outputs[0]);
      if (scratch_bytes_ > 0) memory->set_data_handle(args.scratch);
      dnnl_threadpool_interop_set_max_concurrency(adapter_.get_num_threads());
      dnnl::error::wrap_c_api(
          dnnl_primitive_execute(primitive_.get(), stream_.get(),
                                 static_cast<int>(arguments_.size()), arguments_.data()),
          "could not run a primitive");
    } catch (const std::exception& error) {
      return absl::InternalError(absl::StrCat("oneDNN: ", error.what()));
    }
    return absl::OkStatus();
  }

 private:
  void Bind(const Operand& operand) {
    memories_.emplace_back(operand.layout, Engine(), static_cast<void*>(DNNL_MEMORY_NONE));
    arguments_.push_back({operand.role, memories_.back().get()});
  }

  PoolAdapter adapter_;
  dnnl::stream stream_;
  dnnl::primitive primitive_;
  size_t inputs_;  // The node's shape inputs follow these.
  int64_t scratch_bytes_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
  std::vector<Packing> packings_;
};

// Runs `first` into scratch memory, and `second` from there into the output.
class ChainedKernel final : public Kernel {
 public:
  ChainedKernel(std::unique_ptr<Kernel> first, int64_t bytes, std::unique_ptr<Kernel> second)
      : first_(std::move(first)), second_(std::move(second)), bytes_(RoundUp(bytes, 64)) {}

  std::vector<Packing> TakePackings() override { return first_->TakePackings(); }
  int64_t scratch_bytes() const override {
    return bytes_ + std::max(first_->scratch_bytes(), second_->scratch_bytes());
  }

  std::string algorithm() const override { return first_->algorithm(); }

  absl::Status Run(const KernelArgs& args) override {
    void* const rest = static_cast<char*>(args.scratch) + bytes_;
    const void* const between = args.scratch;
    absl::Status status = first_->Run({args.inputs, {&args.scratch, 1}, rest, args.pool});
    return status.ok() ? second_->Run({{&between, 1}, args.outputs, rest, args.pool}) : status;
  }

 private:
  std::unique_ptr<Kernel> first_;
  std::unique_ptr<Kernel> second_;
  int64_t bytes_;
};

std::unique_ptr<PrimitiveKernel> MakePrimitive(const dnnl::primitive_desc_base& descriptor,
                                               const std::vector<Operand>& operands, int threads) {
  return std::make_unique<PrimitiveKernel>(descriptor, operands, threads);
}

std::unique_ptr<Kernel> MakeReorder(const Layout& from, const Layout& to, int threads) {
  dnnl_threadpool_interop_set_max_concurrency(threads);
  return MakePrimitive(dnnl::reorder::primitive_desc(Engine(), from, Engine(), to, Attributes()),
                       {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}, threads);
}

std::string FormatName(const Layout& layout) {
  std::string name = absl::StrCat("onednn", static_cast<int>(layout.get_data_type()));
  for (const Dims& dims : {layout.get_dims(), layout.get_padded_dims(), layout.get_strides(),
                           layout.get_inner_blks(), layout.get_inner_idxs()}) {
    absl::StrAppend(&name, "/", absl::StrJoin(dims, ","));
  }
  return name;
}

// Has a dense input converted if `layout` is bfloat16. The format says nothing of the layout, so
// that all the products that read the tensor share one copy.
void PackIfNarrow(PrimitiveKernel& kernel, int input, const Layout& layout, int threads) {
  if (layout.get_data_type() == kFloat) return;
  const Dims flat = {static_cast<int64_t>(layout.get_size() / sizeof(uint16_t))};
  kernel.AddPacking(
      {input, "bfloat16", static_cast<int64_t>(layout.get_size()),
       MakeReorder({flat, kFloat, Tag::a}, {flat, layout.get_data_type(), Tag::a}, threads)});
}

// The padding after the input. None is needed where the last output stops short of the end.
int64_t EndPad(const ConvAxis& axis) {
  return std::max<int64_t>(Span(axis, axis.output) - axis.pad - axis.input, 0);
}

Layout StoredFilter(const ConvGeometry& conv) {
  const auto& [batch, in, out, groups, h, w] = conv;
  if (groups == 1) return {{out, in, h.kernel, w.kernel}, kFloat, Tag::hwio};
  return {{groups, out / groups, in / groups, h.kernel, w.kernel}, kFloat, Tag::hwigo};
}

// Leaves the layout of the filter to the library. The pass's result is float32.
dnnl::primitive_desc Describe(ConvPass pass, const ConvGeometry& conv, Storage storage) {
  const auto& [batch, in, out, groups, h, w] = conv;
  // Of x, the filter and y.
  const auto layouts = [&](ConvPass of) {
    const auto type = [&](ConvPass writer) { return of == writer ? kFloat : TypeOf(storage); };
    return std::array{
        Layout({batch, in, h.input, w.input}, type(ConvPass::kInputGrad), Tag::nhwc),
        Layout(StoredFilter(conv).get_dims(), type(ConvPass::kFilterGrad), Tag::any),
        Layout({batch, out, h.output, w.output}, type(ConvPass::kForward), Tag::nhwc)};
  };
  const Dims strides = {h.stride, w.stride};
  const Dims gaps = {h.dilation - 1, w.dilation - 1};
  const Dims before = {h.pad, w.pad};
  const Dims after = {EndPad(h), EndPad(w)};
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const std::array<Layout, 3> own = layouts(ConvPass::kForward);
  dnnl::convolution_forward::primitive_desc forward(Engine(), dnnl::prop_kind::forward_training,
                                                    kDirect, own[0], own[1], own[2], strides, gaps,
                                                    before, after, Attributes());
  if (pass == ConvPass::kForward) return forward;
  const auto [x, any, y] = layouts(pass);
  if (pass == ConvPass::kInputGrad) {
    return dnnl::convolution_backward_data::primitive_desc(
        Engine(), kDirect, x, any, y, strides, gaps, before, after, forward, Attributes());
  }
  return dnnl::convolution_backward_weights::primitive_desc(
      Engine(), kDirect, x, any, y, strides, gaps, before, after, forward, Attributes());
}

bool HasOnlyPlainLoops(const dnnl::primitive_desc& descriptor) {
  return std::string_view(descriptor.impl_info_str()).starts_with("ref");
}

std::unique_ptr<Kernel> MakeConv(ConvPass pass, const ConvGeometry& conv, int threads,
                                 Storage storage) {
  const dnnl::primitive_desc descriptor = Describe(pass, conv, storage);
  if (storage != Storage::kF32 && HasOnlyPlainLoops(descriptor)) {
    throw std::runtime_error("it has only plain loops for this convolution");
  }
  const auto operand = [&](int role) {
    return Operand{role, descriptor.query_md(dnnl::query::exec_arg_md, role)};
  };
  const Layout filter = StoredFilter(conv);
  if (pass == ConvPass::kFilterGrad) {
    const Operand packed = operand(DNNL_ARG_DIFF_WEIGHTS);
    std::unique_ptr<PrimitiveKernel> kernel = MakePrimitive(
        descriptor, {operand(DNNL_ARG_SRC), operand(DNNL_ARG_DIFF_DST), packed}, PartsOf(pass));
    PackIfNarrow(*kernel, 0, operand(DNNL_ARG_SRC).layout, threads);
    PackIfNarrow(*kernel, 1, operand(DNNL_ARG_DIFF_DST).layout, threads);
    if (packed.layout == filter) return kernel;
    return std::make_unique<ChainedKernel>(std::move(kernel), packed.layout.get_size(),
                                           MakeReorder(packed.layout, filter, threads));
  }

  const bool forward = pass == ConvPass::kForward;
  const Layout packed = operand(DNNL_ARG_WEIGHTS).layout;
  std::unique_ptr<PrimitiveKernel> kernel =
      MakePrimitive(descriptor,
                    {operand(forward ? DNNL_ARG_SRC : DNNL_ARG_DIFF_DST), operand(DNNL_ARG_WEIGHTS),
                     operand(forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_SRC)},
                    PartsOf(pass));
  PackIfNarrow(*kernel, 0, operand(forward ? DNNL_ARG_SRC : DNNL_ARG_DIFF_DST).layout, threads);
  if (packed != filter) {
    kernel->AddPacking({1, FormatName(packed), static_cast<int64_t>(packed.get_size()),
                        MakeReorder(filter, packed, threads)});
  }
  return kernel;
}

std::unique_ptr<Kernel> MakeMatMul(const MatMulGeometry& product, int threads, Storage storage) {
  const auto& [batch, m, n, k, transpose_a, transpose_b] = product;
  const Layout a({batch, m, k}, TypeOf(storage), transpose_a ? Tag::acb : Tag::abc);
  const Layout b({batch, k, n}, TypeOf(storage), transpose_b ? Tag::acb : Tag::abc);
  const Layout c({batch, m, n}, kFloat, Tag::abc);
  const dnnl::matmul::primitive_desc descriptor(Engine(), a, b, c, Attributes());
  if (storage != Storage::kF32 && HasOnlyPlainLoops(descriptor)) {
    throw std::runtime_error("it has only plain loops for this product");
  }
  std::unique_ptr<PrimitiveKernel> kernel = MakePrimitive(
      descriptor, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}}, threads);
  PackIfNarrow(*kernel, 0, a, threads);
  PackIfNarrow(*kernel, 1, b, threads);
  return kernel;
}

absl::StatusOr<std::unique_ptr<Kernel>> Guarded(int threads,
                                                absl::FunctionRef<std::unique_ptr<Kernel>()> make) {
  try {
    dnnl_threadpool_interop_set_max_concurrency(threads);
    return make();
  } catch (const std::exception& error) {
    return absl::UnimplementedError(absl::StrCat("oneDNN: ", error.what()));
  }
}

}  // namespace

BFloat16Unit FindBFloat16Unit() {
  if (MayUse(dnnl_cpu_isa_avx512_core_amx)) return BFloat16Unit::kMatrix;
  return MayUse(dnnl_cpu_isa_avx512_core_bf16) ? BFloat16Unit::kVector : BFloat16Unit::kNone;
}

bool MayUseAvx512() { return MayUse(dnnl_cpu_isa_avx512_core); }

bool OneDnnHasOnlyPlainLoops(ConvPass pass, const ConvGeometry& conv) {
  try {
    dnnl_threadpool_interop_set_max_concurrency(PartsOf(pass));
    return HasOnlyPlainLoops(Describe(pass, conv, Storage::kF32));
  } catch (const std::exception&) {
    return false;  // Making the kernel reports it.
  }
}

absl::StatusOr<std::unique_ptr<Kernel>> MakeOneDnnConv(ConvPass pass, const ConvGeometry& conv,
                                                       int threads, Storage storage) {
  return Guarded(PartsOf(pass), [&] { return MakeConv(pass, conv, threads, storage); });
}

absl::StatusOr<std::unique_ptr<Kernel>> MakeOneDnnMatMul(const MatMulGeometry& product, int threads,
                                                         Storage storage) {
  const int parts = storage == Storage::kF32 ? threads : kPartsOfLongSums;
  return Guarded(parts, [&] { return MakeMatMul(product, parts, storage); });
}

}  // namespace belfry::internal::cpu

// The ops on images that ONNX has only with channels first.
#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/onnx/onnx_writer.h"
#include "belfry/ops/axis_map.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/window.h"

namespace belfry::internal {
namespace {

using Name = OnnxWriter::Name;
constexpr auto kChannelsFirst = OnnxWriter::Layout::kChannelsFirst;

const Shape& ShapeOf(const OnnxWriter& w, int id) { return w.graph().node(id).type.shape; }

// From [rows, columns, in, out] to [out, in, rows, columns].
Name Filter(int id, OnnxWriter& w) {
  const Node& node = w.graph().node(id);
  if (node.op->kind != OpKind::kConstant) {
    return w.Add("Transpose", {w.Value(id)}, {{"perm", Integers{3, 2, 0, 1}}});
  }
  const Shape& shape = node.type.shape;
  const int64_t taps = shape[0] * shape[1], in = shape[2], out = shape[3];
  const int64_t size = SizeOf(node.type.dtype);
  const std::span<const std::byte> from = node.attrs.tensor("value").bytes();
  Tensor filter(node.type.dtype, {out, in, shape[0], shape[1]});
  const std::span<std::byte> to = filter.bytes();
  for (int64_t i = 0; i < taps * in * out; ++i) {
    std::copy_n(&from[i * size], size,
                &to[((i % out * in + i / out % in) * taps + i / out / in) * size]);
  }
  return w.Constant(filter);
}

Attrs Sliding(const Window& window, Size2D kernel) {
  return {{"kernel_shape", Integers{kernel.height, kernel.width}},
          {"strides", Integers{window.stride.height, window.stride.width}}};
}

// Along an axis whose size a feed decides, kSame pads by that size if there is a stride. ONNX's
// auto_pad says the same only without dilation, and while no stride is longer than the window.
class SlidingInput {
 public:
  SlidingInput(int id, const Window& window, Size2D kernel, OnnxWriter& w)
      : id_(id), window_(window), kernel_(kernel), w_(w) {
    bool suits_auto_pad = true;
    for (int axis = 1; axis <= 2; ++axis) {
      const ConvAxis slide = *Slide(window, axis, kAny, KernelAlong(axis));
      pads_by_size_ |= window.padding.same && ShapeOf(w, id)[axis] == kAny && slide.stride > 1;
      suits_auto_pad &= slide.dilation == 1 && slide.stride <= slide.kernel;
    }
    pads_itself_ = pads_by_size_ && !suits_auto_pad;
  }

  // Whether Padded() adds pixels, which the operator takes for real ones.
  bool pads_itself() const { return pads_itself_; }

  // `images` have channels first and the sizes of the input. `mode` is that of ONNX's Pad.
  Name Padded(const Name& images, const std::string& mode) const {
    if (!pads_itself_) return images;
    const auto number = [&](int64_t value) { return w_.Constant(Integers{value}); };
    std::vector<Name> pads(8, number(0));
    for (int axis = 1; axis <= 2; ++axis) {
      const ConvAxis slide = *Slide(window_, axis, kAny, KernelAlong(axis));
      // The last window starts (size - 1) mod stride before the last pixel.
      const Name last = w_.Add("Sub", {w_.Size(id_, axis), number(1)});
      const Name inside = w_.Add("Mod", {last, number(slide.stride)});
      const Name total =
          w_.Add("Max", {w_.Add("Sub", {number(Span(slide, 1) - 1), inside}), number(0)});
      pads[1 + axis] = w_.Add("Div", {total, number(2)});
      pads[5 + axis] = w_.Add("Sub", {total, pads[1 + axis]});
    }
    return w_.Add("Pad", {images, w_.Add("Concat", pads, {{"axis", int64_t{0}}})},
                  {{"mode", mode}});
  }

  // Of the operator that reads Padded().
  Attrs attrs() const {
    Attrs attrs = Sliding(window_, kernel_);
    if (pads_by_size_) {
      if (!pads_itself_) attrs.Set("auto_pad", "SAME_UPPER");
      return attrs;
    }
    const Padding& given = window_.padding;
    Integers pads = {given.top, given.left, given.bottom, given.right};
    for (int axis = 1; given.same && axis <= 2; ++axis) {
      // Without a stride, any size is padded alike.
      const int64_t size = std::max<int64_t>(ShapeOf(w_, id_)[axis], 1);
      const ConvAxis slide = *Slide(window_, axis, size, KernelAlong(axis));
      pads[axis - 1] = slide.pad;
      pads[axis + 1] = std::max<int64_t>(Span(slide, slide.output) - slide.pad - slide.input, 0);
    }
    attrs.Set("pads", std::move(pads));
    return attrs;
  }

 private:
  int64_t KernelAlong(int axis) const { return axis == 1 ? kernel_.height : kernel_.width; }

  int id_;
  Window window_;
  Size2D kernel_;
  OnnxWriter& w_;
  bool pads_by_size_ = false;
  bool pads_itself_ = false;
};

// By how much the windows over the node's input reach past its result along an axis.
absl::StatusOr<int64_t> Overhang(const Node& node, const OnnxWriter& w, int axis,
                                 const ConvAxis& slide) {
  const int64_t input = ShapeOf(w, node.inputs[0])[axis];
  if (input != kAny && node.type.shape[axis] != kAny)
    return Span(slide, input) - node.type.shape[axis];
  const Integers& axes = node.attrs.integers("dim_axes");
  const auto source =
      2 + std::count_if(axes.begin(), axes.begin() + axis, [](int64_t a) { return a >= 0; });
  if (axes[axis] != axis || node.inputs[source] != node.inputs[0] ||
      node.attrs.integers("dim_factors")[axis] != slide.stride) {
    return absl::UnimplementedError(
        "the size of its result is neither fixed nor a multiple of its input's");
  }
  return Span(slide, 0) - node.attrs.integers("dims")[axis];
}

absl::StatusOr<Attrs> TransposedSliding(const Node& node, const OnnxWriter& w, const Window& window,
                                        Size2D kernel) {
  Integers pads(4);
  Integers extra(2);
  for (int axis = 1; axis <= 2; ++axis) {
    BELFRY_ASSIGN_OR_RETURN(const ConvAxis slide,
                            Slide(window, axis, kAny, axis == 1 ? kernel.height : kernel.width));
    BELFRY_ASSIGN_OR_RETURN(const int64_t overhang, Overhang(node, w, axis, slide));
    pads[axis - 1] = window.padding.same ? std::max<int64_t>(overhang, 0) / 2 : slide.pad;
    pads[axis + 1] = std::max<int64_t>(overhang - pads[axis - 1], 0);
    extra[axis - 1] = std::max<int64_t>(pads[axis - 1] - overhang, 0);
  }
  Attrs attrs = Sliding(window, kernel);
  attrs.Set("pads", std::move(pads));
  attrs.Set("output_padding", std::move(extra));
  return attrs;
}

absl::StatusOr<Name> Convolution(const Node& node, OnnxWriter& w) {
  const bool is_transposed = node.op->name == "Conv2DInputGrad";
  const Shape& x = is_transposed ? node.type.shape : ShapeOf(w, node.inputs[0]);
  const Shape& filter = ShapeOf(w, node.inputs[1]);
  const Size2D kernel(filter[0], filter[1]);
  BELFRY_ASSIGN_OR_RETURN(const Window window, WindowOf(node.attrs));
  Name images = w.Value(node.inputs[0], kChannelsFirst);
  Attrs attrs;
  if (is_transposed) {
    BELFRY_ASSIGN_OR_RETURN(attrs, TransposedSliding(node, w, window, kernel));
  } else {
    const SlidingInput input(node.inputs[0], window, kernel, w);
    images = input.Padded(images, "constant");
    attrs = input.attrs();
  }
  attrs.Set("dilations", Integers{window.dilation.height, window.dilation.width});
  attrs.Set("group", x[3] / filter[2]);
  return w.Add(is_transposed ? "ConvTranspose" : "Conv", {images, Filter(node.inputs[1], w)},
               attrs);
}

// ONNX Runtime merges a Pad into the pooling after it, which then leaves the zeros out or fails to
// load. An op that changes nothing keeps them apart.
Name ImagesToPool(const Node& pooling, OnnxWriter& w) {
  const Node& input = w.graph().node(pooling.inputs[0]);
  const Name images = w.Value(pooling.inputs[0], kChannelsFirst);
  const bool is_padded = input.op->name == "MapAxis" && input.attrs.text("map") == "zero_pad";
  return is_padded ? w.Add("Max", {images, images}) : images;
}

absl::StatusOr<Name> MaxPool(const Node& node, OnnxWriter& w) {
  if (node.inputs[0] != node.inputs[1]) return absl::UnimplementedError("it is part of a gradient");
  BELFRY_ASSIGN_OR_RETURN(const Window window, WindowOf(node.attrs));
  const Integers& size = node.attrs.integers("size");
  const SlidingInput input(node.inputs[0], window, {size[0], size[1]}, w);
  // Copies of the edge change no maximum.
  return w.Add("MaxPool", {input.Padded(ImagesToPool(node, w), "edge")}, input.attrs());
}

Name AverageAlongAxis(const Node& node, OnnxWriter& w) {
  const Integers& p = node.attrs.integers("parameters");  // Size, stride, before, after.
  const bool is_vertical = node.attrs.integer("axis") == 1;
  const auto along = [&](int64_t size) { return is_vertical ? Size2D(size, 1) : Size2D(1, size); };
  const Padding padding = p[2] < 0      ? kSame
                          : is_vertical ? Padding{false, p[2], p[3]}
                                        : Padding{false, 0, 0, p[2], p[3]};
  const SlidingInput input(node.inputs[0], {along(p[1]), padding}, along(p[0]), w);
  const auto average = [&](const Name& images) {
    return w.Add("AveragePool", {input.Padded(images, "constant")}, input.attrs());
  };
  const Name images = ImagesToPool(node, w);
  if (!input.pads_itself()) return average(images);
  // Only real pixels count.
  const Name one = w.Constant(Tensor::Scalar(1, node.type.dtype));
  return w.Add("Div", {average(images), average(w.Add("Expand", {one, w.Add("Shape", {images})}))});
}

Name ResizeAlongAxis(const Node& node, OnnxWriter& w) {
  std::vector<Name> sizes;
  for (const int axis : {0, 3, 1, 2})
    sizes.push_back(w.Size(node.inputs[axis == node.attrs.integer("axis") ? 1 : 0], axis));
  return w.Add("Resize",
               {w.Value(node.inputs[0], kChannelsFirst), "", "",
                w.Add("Concat", sizes, {{"axis", int64_t{0}}})},
               {{"mode", "linear"}});
}

}  // namespace

absl::StatusOr<bool> TranslateWindowed(int id, OnnxWriter& writer) {
  const Node& node = writer.graph().node(id);
  const std::string& op = node.op->name;
  const std::string map =
      op == "MapAxis" && node.type.shape.rank() == 4 ? node.attrs.text("map") : "";
  absl::StatusOr<Name> result;
  if (op == "Conv2D" || op == "Conv2DInputGrad") {
    result = Convolution(node, writer);
  } else if (op == "MaxPool") {
    result = MaxPool(node, writer);
  } else if (op == "DepthToSpace" || op == "SpaceToDepth") {
    result = writer.Add(op, {writer.Value(node.inputs[0], kChannelsFirst)},
                        {{"blocksize", node.attrs.integer("block")}});
  } else if (map == "average") {
    result = AverageAlongAxis(node, writer);
  } else if (map == "bilinear") {
    result = ResizeAlongAxis(node, writer);
  } else {
    return false;
  }
  BELFRY_RETURN_IF_ERROR(result.status());
  writer.Define(id, *std::move(result), kChannelsFirst);
  return true;
}

}  // namespace belfry::internal

// Tiles against the whole picture.
#include "belfry/belfry.h"
#include "belfry/tasks/pictures/receptive_field.h"
#include "belfry/tasks/pictures/tiles.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

class TilesTest : public GraphTest {
 protected:
  void ExpectNoSeam(const Output& result, int64_t multiple = 1) {
    const internal::PictureFunction function(session, pictures, result);
    for (const Shape& shape : {Shape{211, 190, 3}, Shape{21, 1300, 3}}) {
      log.clear();
      const Tensor picture = RandomTensor(shape, 1);
      const Tensor tiled = Must(TransformInTiles(function, picture, multiple, 1));
      EXPECT_THAT(log, Contains(HasSubstr("tiles of")));
      EXPECT_THAT(log, Not(Contains(HasSubstr("blended"))));
      EXPECT_TRUE(Close(tiled, Must(function.Transform(picture, multiple)), 1e-5))
          << shape.ToString();
    }
  }

  const Output pictures = Placeholder("pictures", kF32, {kAny, kAny, kAny, 3});
  const Output wide = pictures | Conv2D("wide", 16) | Relu;
};

TEST_F(TilesTest, AnUpscalerHasNoSeam) {
  const Output x = wide + (wide | Conv2D("dilated", 16, {.dilation = 2}));
  ExpectNoSeam((x | Conv2D("out", 27, {.kernel = 5}) | DepthToSpace(3)) +
               ResizeBilinear(pictures, 3));
}

TEST_F(TilesTest, AUNetHasNoSeam) {
  const Output low =
      wide | Conv2D("down", 8, {.kernel = 4, .stride = 2}) | MaxPool(2) | Conv2D("middle", 8);
  const Output up = low | ResizeNearest(2) | Conv2DTranspose("up", 8, {.kernel = 5, .stride = 2});
  ExpectNoSeam(Concat({wide, up}, 3) | Conv2D("out", 3), 4);
}

TEST_F(TilesTest, AResultThatShrinksHasNoSeam) {
  ExpectNoSeam(wide | Pad({{}, {2, 1}, {0, 3}, {}}, PadMode::kReflect) |
               Conv2D("valid", 4, {.kernel = 7, .padding = kValid}) | Slice(1, 1, -3) |
               Conv2D("strided", 1, {.stride = 3}));
}

TEST_F(TilesTest, AttentionWithinWindowsHasNoSeam) {
  const Output cells = SpaceToDepth(wide, 4);
  const Output rows = Reshape(cells, {-1, 16, 16});
  const Output mixed = MatMul(Softmax(MatMul(rows, rows, {.transpose_b = true}) * 0.1), rows);
  ExpectNoSeam(Reshape(mixed, DimsOf(cells)) | DepthToSpace(4) | Conv2D("out", 3), 4);
}

TEST_F(TilesTest, AModelThatSeesTheWholePictureIsNamedAndBlended) {
  const internal::PictureFunction function(
      session, pictures, wide | InstanceNorm("norm") | Conv2D("out", 3, {.kernel = 1}));
  const Tensor picture = RandomTensor({200, 230, 3}, 1, 0, 255, kU8);
  const Tensor tiled = Must(TransformInTiles(function, picture, 1, 2));
  EXPECT_THAT(log, Contains(testing::AllOf(HasSubstr("blended"), HasSubstr("norm/"))));
  const Tensor whole = ToPixels(Must(function.Transform(picture, 1)));
  ASSERT_EQ(tiled.shape(), whole.shape());
  double sum = 0;
  for (int64_t i = 0; i < whole.num_elements(); ++i) sum += std::abs(tiled.At(i) - whole.At(i));
  EXPECT_LT(sum / whole.num_elements(), 2);  // Noise has about the same statistics everywhere.
}

TEST_F(TilesTest, OnlyModelsThatKeepSamplesApartAreBatched) {
  EXPECT_TRUE(
      internal::KeepsSamplesApart(wide | GlobalAvgPool | FullyConnected("fc", 3), pictures));
  EXPECT_FALSE(internal::KeepsSamplesApart(
      wide | BatchNorm("bn", {.mode = BatchNormMode::kBatchOnly}), pictures));
  EXPECT_FALSE(internal::KeepsSamplesApart(wide | Dropout(0.5, {.training = true}), pictures));
  EXPECT_FALSE(internal::KeepsSamplesApart(wide | MinibatchDeviation(), pictures));
}

}  // namespace
}  // namespace belfry

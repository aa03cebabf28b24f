// Networks for pictures, without their classifiers. Each takes RGB in [-1, 1], of any size, and
// scales it as its published weights expect. The variables are in the current scope, under the
// names of torchvision's and timm's. StoredModel::Load() gives these networks with such weights.
#ifndef BELFRY_NETWORKS_NETWORKS_H_
#define BELFRY_NETWORKS_NETWORKS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "belfry/graph/builder.h"

namespace belfry {

struct Activations {
  std::map<std::string, Output> layers;  // After their ReLUs.
  Output features;                       // [batch, channels]: the last of them, averaged.
};

// He et al. (2016), with the stride in the 3x3 convolution. The layers are layer1 to layer4.
struct ResNetOptions {
  std::vector<int> blocks = {2, 2, 2, 2};  // ResNet-18's. ResNet-34 and -50 have {3, 4, 6, 3}.
  bool bottleneck = false;                 // From ResNet-50 on.
  int64_t width = 64;
};
Activations ResNet(Input pictures, const ResNetOptions& options = {});

// Simonyan and Zisserman (2015). The layers are conv1_1 and so on, which also name the variables.
struct VggOptions {
  std::vector<int> convolutions = {2, 2, 3, 3, 3};  // VGG16's. VGG19 has {2, 2, 4, 4, 4}.
  int64_t width = 64;
  bool caffe_scaling = false;  // Levels up to 255, less their mean, as the first weights had.
};
Activations Vgg(Input pictures, const VggOptions& options = {});

// Szegedy et al. (2016), for pictures of 75 pixels or more. The layers are Mixed_5b to Mixed_7c.
struct InceptionOptions {
  bool as_in_fid = false;  // Pools as the graph of 2015 does, with which FID is defined.
};
Activations InceptionV3(Input pictures, const InceptionOptions& options = {});

// (level - mean) / deviation by ImageNet's colours, for levels from 0 to 1. Grey stays as it is.
Output StandardizeAsImageNet(Input pictures);

}  // namespace belfry

#endif  // BELFRY_NETWORKS_NETWORKS_H_

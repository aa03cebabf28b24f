// The convolutional part of VGG19 (Simonyan and Zisserman, 2015), frozen, as a loss.
#ifndef BELFRY_EXAMPLES_SRGAN_VGG19_H_
#define BELFRY_EXAMPLES_SRGAN_VGG19_H_

#include <filesystem>
#include <string>
#include <vector>

#include "belfry/belfry.h"

namespace examples {

// From conv5_4, the published choice, back to conv1_1.
std::vector<std::string> Vgg19Layers();

// What the ReLU after `layer` gives for RGB pictures in [-1, 1]. The variables are in the scope
// vgg19, and random until they are loaded.
belfry::Output Vgg19Features(const belfry::Output& pictures, const std::string& layer);

// The features' mean squared error over the originals' mean square, for each sample, averaged.
// That share does not depend on the features' scale, which differs widely between weight files.
belfry::Output Vgg19Loss(const belfry::Output& pictures, const belfry::Output& originals,
                         const std::string& layer);

// Loads the layers that the graph has, and the scaling of pictures that goes with the file's names:
//   features.0.weight, ... [out, in, 3, 3]   torchvision's and timm's, in a safetensors file
//   conv1_1/W, ...         [3, 3, in, out]   tensorpack's, in an npz file
absl::Status LoadVgg19(const std::filesystem::path& path, belfry::Session& session);

// Before training: if the weights are random, as those of a resumed or fine-tuned run may be, loads
// them from `path` or, if that is empty, says so.
belfry::CallbackPtr Vgg19Loader(std::filesystem::path path);

}  // namespace examples

#endif  // BELFRY_EXAMPLES_SRGAN_VGG19_H_

#include "belfry/examples/pix2pix/pix2pix.h"
#include "belfry/examples/srgan/srgan.h"
#include "belfry/examples/super_resolution/super_resolution.h"
int main(int argc, char** argv) {
  return belfry::Main(
      argc, argv,
      {examples::SrganModel(), examples::SuperResolutionModel(), examples::Pix2pixModel()});
}

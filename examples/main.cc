// The program `belfry`: the subcommands, with the models of all examples.
#include "belfry/belfry.h"
#include "belfry/examples/conditional_gan/conditional_gan.h"
#include "belfry/examples/dcgan/dcgan.h"
#include "belfry/examples/dorefa/dorefa.h"
#include "belfry/examples/pix2pix/pix2pix.h"
#include "belfry/examples/resnet/resnet.h"
#include "belfry/examples/srgan/srgan.h"
#include "belfry/examples/super_resolution/super_resolution.h"
#include "belfry/examples/wgan_gp/wgan_gp.h"

int main(int argc, char** argv) {
  return belfry::Main(
      argc, argv,
      {examples::DcganModel(), examples::WganGpModel(), examples::ConditionalGanModel(),
       examples::Pix2pixModel(), examples::SrganModel(), examples::SuperResolutionModel(),
       examples::DorefaModel(), examples::ResnetModel()});
}

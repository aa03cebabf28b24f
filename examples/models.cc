#include "belfry/examples/models.h"

#include "belfry/examples/conditional_gan/conditional_gan.h"
#include "belfry/examples/cyclegan/cyclegan.h"
#include "belfry/examples/dcgan/dcgan.h"
#include "belfry/examples/dorefa/dorefa.h"
#include "belfry/examples/language_model/language_model.h"
#include "belfry/examples/pix2pix/pix2pix.h"
#include "belfry/examples/resnet/resnet.h"
#include "belfry/examples/srgan/srgan.h"
#include "belfry/examples/stylegan2/stylegan2.h"
#include "belfry/examples/super_resolution/super_resolution.h"
#include "belfry/examples/table_gan/table_gan.h"
#include "belfry/examples/transfer/transfer.h"
#include "belfry/examples/wgan_gp/wgan_gp.h"

namespace examples {

std::vector<belfry::Model> Models() {
  return {DcganModel(),    WganGpModel(),          ConditionalGanModel(), Pix2pixModel(),
          SrganModel(),    SuperResolutionModel(), DorefaModel(),         ResnetModel(),
          CycleGanModel(), TableGanModel(),        LanguageModel(),       TransferModel(),
          StyleGan2Model()};
}

}  // namespace examples

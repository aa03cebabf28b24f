// A small Transformer, or an LSTM, that predicts the next byte of a text.
#ifndef BELFRY_EXAMPLES_LANGUAGE_MODEL_LANGUAGE_MODEL_H_
#define BELFRY_EXAMPLES_LANGUAGE_MODEL_LANGUAGE_MODEL_H_

#include "belfry/belfry.h"

namespace examples {

belfry::Model LanguageModel();

}  // namespace examples

#endif  // BELFRY_EXAMPLES_LANGUAGE_MODEL_LANGUAGE_MODEL_H_

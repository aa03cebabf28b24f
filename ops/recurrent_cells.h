// One step of an LSTM or a GRU, after its matrix products, with the gates in PyTorch's order. All
// tensors are [batch, a multiple of the size].
#ifndef BELFRY_OPS_RECURRENT_CELLS_H_
#define BELFRY_OPS_RECURRENT_CELLS_H_

#include "belfry/ops/composite.h"

namespace belfry::internal {

// (gates, c) -> (h, c)
extern const OpDef kLstmCell;
// (gates, c, dh, dc) -> (d gates, dc)
extern const OpDef kLstmCellGrad;
// (gates from the input, gates from h, h) -> h
extern const OpDef kGruCell;
// Those three and dh -> their gradients
extern const OpDef kGruCellGrad;

}  // namespace belfry::internal

#endif  // BELFRY_OPS_RECURRENT_CELLS_H_

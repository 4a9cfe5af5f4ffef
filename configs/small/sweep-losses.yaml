# PDVC's loss weights, around the published 2, 4, 0.5 and 2. Adam all but ignores their common
# scale, so the caption loss's weight stays fixed.
extends: small/pdvc-narrow
name: small-pdvc-losses
sweep:
  samples: 8
  space:
    model.loss_weights.focal: {log_uniform: [0.5, 8]}
    model.loss_weights.giou: {log_uniform: [1, 16]}
    model.loss_weights.counter: {log_uniform: [0.125, 4]}

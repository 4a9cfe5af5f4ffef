# PDVC's loss weights, around the published 2, 4, 0.5 and 2. Adam all but ignores their common
# scale, so the caption loss's weight stays fixed.
extends: youcook2/pdvc
name: youcook2-pdvc-losses
sweep:
  samples: 24
  seeds: [1, 2, 3]
  space:
    model.loss_weights.focal: {log_uniform: [0.5, 8]}
    model.loss_weights.giou: {log_uniform: [1, 16]}
    model.loss_weights.counter: {log_uniform: [0.125, 4]}

# The weight of SGR's grounding loss, around the published 1. It acts only in the first phase.
extends: youcook2/sgr
name: youcook2-sgr-losses
model:
  stop_after: ground
sweep:
  samples: 8
  space:
    model.loss_weights.grounding: {log_uniform: [0.125, 8]}

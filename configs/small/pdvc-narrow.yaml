# PDVC cut down until a sweep of it fits on two cores: about a minute a trial.
extends: small/pdvc
name: small-pdvc-narrow
trainer:
  epochs: 6
  batch_size: 16
  validation_batch_size: 50
optimizer:
  learning_rate: 2.0e-3
model:
  num_frames: 24
  width: 128
  num_heads: 4
  num_levels: 3
  num_norm_groups: 8
  num_encoder_layers: 1
  feedforward_width: 256
  caption:
    head: light
    width: 128
    dropout: 0.2
    ranking_weight: 0.3

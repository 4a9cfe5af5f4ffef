# What `dvcray demo` trains on its videos of shapes.
extends: small/pdvc
name: shapes
trainer:
  epochs: 30
  validate_every: 5
optimizer:
  learning_rate: 1.5e-3
model:
  num_frames: 24
  width: 96
  num_heads: 4
  num_levels: 3
  num_norm_groups: 8
  feedforward_width: 192
  dropout: 0.0
  num_queries: 8
  caption:
    width: 96
    dropout: 0.1
  loss_weights:
    counter: 2

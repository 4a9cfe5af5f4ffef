# PDVC for about a thousand short videos, in about twenty minutes on one core.
name: small-pdvc
trainer:
  epochs: 16
  batch_size: 8
optimizer:
  kind: adamw
  learning_rate: 4.0e-4
  weight_decay: 0.05
  max_gradient_norm: 1
  schedule: cosine
  warmup_fraction: 0.05
model:
  num_frames: 48
  width: 256
  feedforward_width: 512
  num_queries: 10
  max_count: 10
  max_events: 30
  count_prior: training
  # On a small set the counter is unsure, and its top class flips between neighbours.
  count_by: mean
  caption:
    width: 256

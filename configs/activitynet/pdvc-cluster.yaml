# PDVC with a batch that keeps eight GPUs busy, at 32 videos each. It has never been run to the end.
extends: activitynet/pdvc
name: activitynet-pdvc-cluster
trainer:
  epochs: 60
  batch_size: 256
  validate_every: 2
optimizer:
  # The learning rate grows with the square root of the batch size.
  learning_rate: 8.0e-4
  max_gradient_norm: 1
  schedule: cosine
  warmup_fraction: 0.05

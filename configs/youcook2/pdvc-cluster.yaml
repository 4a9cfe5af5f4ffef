# PDVC with a batch that keeps eight GPUs busy, at 20 videos each. It has never been run to the end.
extends: youcook2/pdvc
name: youcook2-pdvc-cluster
trainer:
  # An epoch is only nine steps.
  epochs: 120
  batch_size: 160
  validate_every: 4
optimizer:
  # The learning rate grows with the square root of the batch size.
  learning_rate: 6.0e-4
  max_gradient_norm: 1
  schedule: cosine
  warmup_fraction: 0.05

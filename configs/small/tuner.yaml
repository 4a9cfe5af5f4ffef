# A tuner for about a thousand short videos, in about a minute on two cores.
name: small-tuner
trainer:
  epochs: 6
  batch_size: 16
optimizer:
  kind: adamw
  learning_rate: 1.0e-3
  weight_decay: 0.01
  schedule: cosine
  warmup_fraction: 0.05
model:
  kind: tuner
  architecture: conv1
  num_frames: 48
  text_encoder: sentence-transformers/all-MiniLM-L6-v2
  transformer: {width: 128, num_heads: 4, num_layers: 1}

# Adapters on a small vision-language model, for tens of labelled videos on a laptop.
name: small-writer
data:
  min_word_count: 1
trainer:
  epochs: 1
  batch_size: 2
  validation_batch_size: 8
optimizer:
  kind: adamw
  learning_rate: 6.0e-4
  weight_decay: 0.01
  max_gradient_norm: 1
  schedule: cosine
  warmup_fraction: 0.1
model:
  kind: writer
  describer:
    prompt: What is happening? Answer in a few words.
    max_frames: 1
    max_tokens: 32
    # A writer learns the length of its labels, so its sentences need not be ended early.
    end_chance: 1
    # A writer's likelihood is highest for its commonest sentences, so it is a poor confidence.
    confidence: match

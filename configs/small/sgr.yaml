# SGR for about a thousand short videos. docs/sgr.md says where it departs from the paper.
name: small-sgr
trainer:
  epochs: 14
  batch_size: 8
  validate_every: 7
  validation_batch_size: 50
optimizer:
  kind: adamw
  learning_rate: 1.5e-3
  weight_decay: 0.05
  max_gradient_norm: 1
  schedule: cosine
  warmup_fraction: 0.05
model:
  kind: sgr
  stop_after: best
  width: 128
  num_heads: 4
  num_layers: 2
  feedforward_width: 256
  max_sentences: 10
  max_words: 20
  inputs: {standardize: true, dropout: 0.5, change: true}
  loss_weights: {words: 2}
  localiser:
    width: 48
  refine:
    epochs: 3
    learning_rate: 6.0e-4
    # A thousand videos are too few to train a second decoder from scratch.
    warm_start: true
    # The policy gradient improves the greedy sentence, and a beam then adds nothing.
    beam_width: 1
    input_dropout: true
  reinforce:
    epochs: 3
    learning_rate: 2.5e-4
    advantage: leave_one_out
    samples: 4
    temperature: 0.6
    # METEOR alone favours long, repetitive sentences.
    cider_weight: 0.2
    reverse_weight: 1.5

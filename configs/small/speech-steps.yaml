# PDVC-plus, set to find the steps of narrated videos of a few minutes. `small/speech` trains it.
extends: small/pdvc-plus
name: small-speech-steps
trainer:
  epochs: 12
  batch_size: 8
  # No checkpoint is selected on the validation videos, because they later score the writer.
  validate_every: 12
  select_by: training_loss
model:
  num_frames: 100
  num_queries: 16
  max_count: 16
  # It proposes about twice as many spans as there are steps, and the most confident are kept.
  recall_weight: 2.5
  inputs: {dropout: 0.5}
  # A writer describes the steps, so this model's own caption head is tiny.
  consensus: {enabled: false}
  caption: {width: 32, max_words: 8, max_training_words: 8, ranking_weight: 0}

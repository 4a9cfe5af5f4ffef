# The steps of narrated videos, from speech alone: PDVC-plus finds them, and a writer describes them.
extends: small/writer
name: small-speech
segmenter:
  extends: small/speech-steps
trainer:
  epochs: 2
  batch_size: 1
  validate_every: 2
optimizer:
  learning_rate: 2.0e-3
model:
  span_noise: 0.15
  speech: {enabled: true, before_seconds: 5, max_characters: 600}
  keep: {share: 0.55, max_overlap: 0.5}
  describer:
    name: google/flan-t5-small
    prompt: What is the step?
    max_frames: 0
    confidence: likelihood
  lora:
    rank: 16
    alpha: 32
    modules: [q, k, v, o, wi_0, wi_1, wo]

# Each trial trains a tuner, then PDVC on it, and is judged by its captions.
extends: small/pdvc-narrow
name: small-tuned-pdvc
tuner:
  extends: small/tuner
  trainer: {epochs: 3}
  model: {num_frames: 24}
sweep:
  samples: 2
  space:
    tuner.model.architecture: {grid: [linear, conv1, conv1_linear, conv2, transformer]}
    tuner.model.residual: {choice: [false, true]}
    tuner.model.align: {choice: [video, event, both]}
    tuner.model.loss: {choice: [cosine, contrastive]}
    tuner.model.kernel_size:
      choice: [3, 5]
      when: {tuner.model.architecture: [conv1, conv1_linear, conv2]}
    tuner.model.transformer.num_layers:
      choice: [1, 2]
      when: {tuner.model.architecture: transformer}

# Each trial trains a tuner, then PDVC on it, and is judged by its captions.
extends: youcook2/pdvc
name: youcook2-tuned-pdvc
tuner:
  extends: youcook2/tuner-conv1
sweep:
  samples: 6
  seeds: [1, 2, 3]
  space:
    tuner.model.architecture: {grid: [linear, conv1, conv1_linear, conv2, transformer]}
    tuner.model.residual: {choice: [false, true]}
    tuner.model.align: {choice: [video, event, both]}
    tuner.model.loss: {choice: [cosine, contrastive]}
    tuner.model.project:
      choice: [video, text]
      when: {tuner.model.loss: contrastive}
    tuner.model.pooling: {choice: [mean, max, attention]}
    tuner.optimizer.learning_rate: {log_uniform: [2.0e-5, 1.0e-3]}
    tuner.model.temperature:
      log_uniform: [0.02, 0.2]
      when: {tuner.model.loss: contrastive}
    tuner.model.kernel_size:
      choice: [3, 5, 9]
      when: {tuner.model.architecture: [conv1, conv1_linear, conv2]}
    tuner.model.transformer.num_layers:
      choice: [1, 2, 4]
      when: {tuner.model.architecture: transformer}

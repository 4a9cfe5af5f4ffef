# The semantic-alignment paper's Conv1 tuner, with its settings, fitted to the training split alone.
name: youcook2-tuner-conv1
trainer:
  epochs: 35
  batch_size: 10
  select_by: training_loss
optimizer:
  kind: adamw
  learning_rate: 5.0e-5
  weight_decay: 0.01
  schedule: cosine
  hold_epochs: 5
  final_rate: 5.0e-6
model:
  kind: tuner
  architecture: conv1
  num_frames: 200
  dropout: 0.15
  text_encoder: openai/clip-vit-large-patch14-336
  align: video
  loss: cosine

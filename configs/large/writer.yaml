# Adapters on a larger model that sees several frames of an event, for hundreds of videos on GPUs.
# It has never been run.
extends: [large/pretrained, small/writer]
name: large-writer
trainer:
  epochs: 3
  batch_size: 16
  validation_batch_size: 16
optimizer:
  learning_rate: 3.0e-4
model:
  describer:
    max_frames: 6
    answer_start: null
  lora:
    rank: 16
    alpha: 32
    last_layers: 24
    modules: [q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj]

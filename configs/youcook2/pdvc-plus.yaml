# The recommended recipe, sized for YouCook2's longer videos and more events. Not yet scored there.
extends: small/pdvc-plus
name: youcook2-pdvc-plus
trainer:
  epochs: 16
  validation_batch_size: 16
model:
  num_frames: 200
  width: 192
  num_levels: 4
  feedforward_width: 384
  num_queries: 30
  max_count: 20
  caption:
    width: 256

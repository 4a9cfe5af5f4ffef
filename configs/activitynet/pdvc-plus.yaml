# The recommended recipe, sized for ActivityNet Captions. Not yet scored there.
extends: youcook2/pdvc-plus
name: activitynet-pdvc-plus
data:
  min_word_count: 4
trainer:
  epochs: 8
model:
  num_frames: 100
  num_queries: 15
  max_count: 10

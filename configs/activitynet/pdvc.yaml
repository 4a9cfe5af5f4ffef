# PDVC as published for ActivityNet Captions, with the standard caption head.
extends: youcook2/pdvc
name: activitynet-pdvc
data:
  min_word_count: 4
model:
  num_frames: 100
  num_queries: 10
  max_count: 10
  max_events: 30

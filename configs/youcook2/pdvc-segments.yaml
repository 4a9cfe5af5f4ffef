# Describes segments that it is given, as in the published ground-truth-proposal results.
extends: youcook2/pdvc
name: youcook2-pdvc-segments
trainer:
  select_by: paragraph_meteor+paragraph_cider+paragraph_bleu_4
model:
  given_segments: true
  max_events: 30

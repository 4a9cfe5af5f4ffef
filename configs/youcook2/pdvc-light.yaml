# The light caption head: an LSTM that sees only the event's query.
extends: youcook2/pdvc
name: youcook2-pdvc-light
model:
  caption:
    head: light
    ranking_weight: 0.3

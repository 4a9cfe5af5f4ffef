# The light caption head: an LSTM that sees only the event's query.
extends: activitynet/pdvc
name: activitynet-pdvc-light
model:
  caption:
    head: light
    ranking_weight: 0.3

# Captions with no labels, for a laptop. It is the model of `dvcray caption VIDEO`.
name: pretrained
model:
  kind: pretrained

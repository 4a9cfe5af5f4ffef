# The semantic-alignment paper's Linear tuner.
extends: youcook2/tuner-conv1
name: youcook2-tuner-linear
model:
  architecture: linear

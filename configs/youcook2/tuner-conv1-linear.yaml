# The semantic-alignment paper's Conv1 with linear tuner.
extends: youcook2/tuner-conv1
name: youcook2-tuner-conv1-linear
model:
  architecture: conv1_linear

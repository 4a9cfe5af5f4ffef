# The semantic-alignment paper's Conv2 tuner.
extends: youcook2/tuner-conv1
name: youcook2-tuner-conv2
model:
  architecture: conv2

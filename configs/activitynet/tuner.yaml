# The paper's Conv1 tuner at PDVC's length for ActivityNet Captions, on which the paper did not try it.
extends: youcook2/tuner-conv1
name: activitynet-tuner
model:
  num_frames: 100

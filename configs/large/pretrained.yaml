# Captions with no labels, for a GPU: a larger describer that sees several frames of an event.
# It has never been run.
extends: pretrained
name: large-pretrained
model:
  describer:
    name: HuggingFaceTB/SmolVLM2-2.2B-Instruct
    prompt: What is happening? Answer in a few words.
    answer_start: A
    frame_width: 384
    frame_height: 384
    max_frames: 6
    seconds_per_frame: 1.5

"""`pretrained`: a segmenter and a describer, composed from a config with no training."""

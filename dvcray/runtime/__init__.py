"""Hardware, ranks, progress, the terminal and pretrained weights."""

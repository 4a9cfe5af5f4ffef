"""PDVC: end-to-end dense video captioning with parallel decoding."""

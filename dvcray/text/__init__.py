"""The vocabulary, text encoders and cached sentence embeddings."""

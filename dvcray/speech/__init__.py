"""What is said in a video: transcribed or imported, as timed sentences with their embeddings."""

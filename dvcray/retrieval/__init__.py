"""Zero-shot moment retrieval: finds a sentence in videos by the backbone's own text tower."""

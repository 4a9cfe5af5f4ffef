"""A loaded model, from video to events."""

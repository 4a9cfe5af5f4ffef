"""The stages that take a video to features and to captions, and an executor for one process."""

"""Search spaces, the trial queue, sweep state and rankings."""

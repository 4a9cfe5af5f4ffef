"""The parts that schedule work on Ray."""

"""YAML configs, overrides and validation."""

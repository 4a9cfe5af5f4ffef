"""Caption metrics, the three scoring protocols, and significance."""

"""Caption metrics, the three scoring protocols, and significance. `registry` lists the metrics."""

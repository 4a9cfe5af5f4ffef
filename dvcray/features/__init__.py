"""The Parquet feature table, its spec, and importers."""

"""Users' label files in, one validated type out."""

"""Users' label files and predictions in, one validated type out."""

"""Local and S3 locations, atomic files, format headers, locks and the workspace."""

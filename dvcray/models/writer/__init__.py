"""The writer: low-rank adapters on a frozen vision-language model, trained on a few labels."""

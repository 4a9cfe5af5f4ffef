"""The networks, and what the training loop asks of them."""

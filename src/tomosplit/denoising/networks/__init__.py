"""The networks, and how to store and apply them."""

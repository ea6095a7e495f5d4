"""What the default method does to the network's output."""

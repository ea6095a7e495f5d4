"""Many energy channels as a few components."""

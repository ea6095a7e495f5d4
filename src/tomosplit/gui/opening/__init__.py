"""Opening data by looking at them: what they are, what their files leave open, and pictures of the answers."""

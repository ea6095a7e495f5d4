"""Which elements a volume holds, where they are, and how much there is of each."""

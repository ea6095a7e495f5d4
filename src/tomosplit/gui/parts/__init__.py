"""Forms, plots and background work that both docks use."""

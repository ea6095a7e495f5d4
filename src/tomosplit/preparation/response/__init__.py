"""Turn what a real detector counted into true line integrals."""

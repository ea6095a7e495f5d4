"""Where and how work runs: slabs, cores, devices, clusters and progress."""

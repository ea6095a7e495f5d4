"""X-ray physics: materials, tubes and detectors."""

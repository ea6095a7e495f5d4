"""Opening scans: a reader finds what a file holds, and assembly joins that with what the user says."""

"""AGL's GraphFeature messages and record files."""

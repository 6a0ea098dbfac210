"""Files in: scans, label maps, strokes, landmarks and earlier results."""

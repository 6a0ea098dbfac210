"""The trained networks, which locate the head, classify its tissues, and find single teeth and the canals."""

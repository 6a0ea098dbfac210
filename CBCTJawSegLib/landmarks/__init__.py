"""The 15 landmarks: what they are, whether a set is plausible, and how they are found."""

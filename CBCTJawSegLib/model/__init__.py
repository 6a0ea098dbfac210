"""The built-in head model, with the distance maps, atlases and demo scan that are generated from it."""

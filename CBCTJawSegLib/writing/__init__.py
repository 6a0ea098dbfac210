"""Writes label maps, landmarks, meshes, pictures and reports. Each file appears whole or not at all."""

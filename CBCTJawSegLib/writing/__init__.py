"""Files out: label maps, landmarks, meshes, pictures and reports, each whole or not at all."""

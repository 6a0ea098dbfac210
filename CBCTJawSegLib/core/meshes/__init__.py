"""Builds closed surfaces from label images, simplifies them, and turns them back into voxels."""

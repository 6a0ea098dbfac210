"""The trained networks, which classify a scan's tissues and tell single teeth apart."""

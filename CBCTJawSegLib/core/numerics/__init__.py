"""General numerical tools, which do not depend on the segmentation method."""

"""The built-in head model, and what is generated from it: templates, atlases and the demo scan."""

"""The steps of the paper that the default replaces. `route` is the one place where they branch off."""

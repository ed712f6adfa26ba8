"""The networks, their registry, and saving and loading."""

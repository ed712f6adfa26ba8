"""From a config to a finished work directory."""

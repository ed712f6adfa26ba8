"""Whole images and files, restored in bounded memory."""

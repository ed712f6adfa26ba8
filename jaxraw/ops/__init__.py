"""Array operations that know no images, each in the fastest form for its platform."""

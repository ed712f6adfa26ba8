"""Photo folders and built data sets, and the grain pipelines over them."""

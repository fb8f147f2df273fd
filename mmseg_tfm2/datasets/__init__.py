"""Images, annotations in the formats that tools save, benchmarks and shot sampling."""

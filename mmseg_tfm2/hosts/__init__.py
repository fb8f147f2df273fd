"""Image to proposals: one module per host, text embeddings and checkpoint loading."""

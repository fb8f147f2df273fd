"""The decode-head wrapper, the segmentor and assembly."""

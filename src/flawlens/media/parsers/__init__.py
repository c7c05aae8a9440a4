"""Byte-level parsers of image and video formats, for what the decoders do not report."""

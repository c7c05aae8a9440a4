"""Finding, decoding and checking image and video files."""

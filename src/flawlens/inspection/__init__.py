"""From detections to a status and findings for each input."""

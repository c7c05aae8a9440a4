"""Deciding which sightings, in different frames or photos, show the same defect."""

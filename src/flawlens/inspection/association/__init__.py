"""Deciding which boxes, in different frames or photos, show the same defect.

Video and `compare` take the same steps: register the pictures, move the known boxes across, and match them once.
For video, `camera_motion` registers and `tracker` matches. For `compare`, `photo_pairing` and `defect_history` do.
`photo_pairing` takes its evidence from `texture` and `photo_position`.
"""

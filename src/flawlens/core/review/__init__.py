"""A review: its log of actions, and the decisions that follow from it. They hold for any inspection of the pictures."""

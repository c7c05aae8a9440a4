# An example for the bundled `blade` model. The limits are made up: take yours from the blade's manual.
# The most severe rule that covers a finding decides. Those in millimetres need a scale.
format: 1
rules:
  - class: Dirt
    severity: 1
    action: Clean at the next service
  - class: Oil LEAKAGE
    severity: 3
    action: Find the leak within a month
  - class: Oil LEAKAGE
    min_mm: 1000
    severity: 4
    action: Check the pitch system within a week
  - class: Pin Hole
    severity: 2
    action: Look again in six months
  - class: Pin Hole
    min_mm: 10
    severity: 3
    action: Seal before winter

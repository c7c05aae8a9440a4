# An example for a model trained on gears, with the classes pitting, scuffing and broken tooth.
# The limits are made up: take yours from the drawing or the inspection plan.
format: 1
rules:
  - class: [pitting, scuffing]
    max_mm: 0.5
    severity: 1
    action: Accept
  - class: [pitting, scuffing]
    min_mm: 0.5
    max_mm: 2
    severity: 3
    action: Rework the flank
  - class: [pitting, scuffing]
    min_mm: 2
    severity: 4
    action: Scrap
  - class: broken tooth
    severity: 5
    action: Scrap, and stop the line

"""findings.geojson: each finding at the position of the camera that saw it."""

from pathlib import Path

from flawlens.core.overwrite_guard import write_json
from flawlens.core.schemas.findings import Inspection
from flawlens.reporting.tables import finding_rows


def write_geojson(inspection: Inspection, path: Path) -> None:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]},
            "properties": row,
        }
        for row in finding_rows(inspection)
        if row["latitude"] is not None
    ]
    write_json(path, {"type": "FeatureCollection", "features": features})

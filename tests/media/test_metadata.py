import json

import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

import flawlens
from flawlens.core.schemas.findings import Position
from flawlens.datasets.synthetic import draw_plate
from flawlens.media.metadata import Metadata, read_metadata
from tests.support import REAL_DATA, needs_real_data

LASER = 'drone-dji:LRFStatus="Normal" drone-dji:LRFTargetDistance="8.0" drone-dji:RelativeAltitude="+95.1"'
SYDNEY = {
    GPS.GPSLatitudeRef: "S",
    GPS.GPSLatitude: (33, 51, 36),
    GPS.GPSLongitudeRef: "E",
    GPS.GPSLongitude: (151, 12, 0),
}


def drone_photo(path, tags=LASER, camera=None, gps=SYDNEY):
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif).update(
        {Base.DateTimeOriginal: "2026:05:04 10:20:30", Base.FocalLengthIn35mmFilm: 153} | (camera or {})
    )
    exif.get_ifd(IFD.GPSInfo).update(gps)
    xmp = f"<x:xmpmeta><rdf:Description {tags}</rdf:Description></x:xmpmeta>".encode()
    Image.fromarray(draw_plate(["scratches"], 1).pixels).save(path, exif=exif, xmp=xmp, quality=95)
    return path


@pytest.mark.parametrize(
    ("tags", "camera", "scale"),
    [
        (LASER, {}, 8.0),  # 153 mm is 1,000 px on a diagonal of 283
        (LASER + ' drone-dji:CalibratedFocalLength="4000"', {}, 2.0),
        (
            LASER + ' drone-dji:CalibratedFocalLength="4000"',
            {Base.ExifImageWidth: 400, Base.ExifImageHeight: 400},
            None,
        ),
        (
            "><drone-dji:LRFStatus>Normal</drone-dji:LRFStatus><drone-dji:LRFTargetDistance>4</drone-dji:LRFTargetDistance>",
            {},
            4.0,
        ),
        (LASER.replace("Normal", "TooFar"), {}, None),
        (LASER.replace("8.0", "0"), {}, None),
        (LASER, {Base.DigitalZoomRatio: 2}, None),
        ('drone-dji:RelativeAltitude="+95.1"', {}, None),
    ],
)
def test_only_a_good_laser_range_gives_a_scale(tmp_path, tags, camera, scale):
    assert read_metadata(drone_photo(tmp_path / "a.jpg", tags, camera)).mm_per_px == (
        scale and pytest.approx(scale, rel=1e-3)
    )


FOCAL = ' drone-dji:CalibratedFocalLength="1000"'
CENTRE = FOCAL + ' drone-dji:CalibratedOpticalCenterX="402" drone-dji:CalibratedOpticalCenterY="299"'


@pytest.mark.parametrize(
    ("size", "stated", "tags", "software", "scale"),
    [
        ((800, 600), (800, 600), "", "10.01.03.02", 2.2623),
        ((600, 800), (800, 600), FOCAL, "v01.09.1755", 8),
        ((800, 600), (800, 600), CENTRE, "Adobe Lightroom", 8),
        ((200, 150), (800, 600), "", "10.01.03.02", None),
        ((200, 150), (800, 600), FOCAL, "10.01.03.02", None),
        ((800, 150), (800, 600), "", "10.01.03.02", None),
        ((200, 150), (200, 150), CENTRE, "10.01.03.02", None),
        ((200, 150), (200, 150), "", "GIMP 3.0", None),
        ((200, 150), (200, 150), ' crs:HasCrop="True"', "10.01.03.02", None),
        ((210, 150), (210, 150), "", "10.01.03.02", None),
    ],
)
def test_a_cropped_photo_has_no_scale(tmp_path, size, stated, tags, software, scale):
    """It was taken at 800 x 600."""
    camera = {Base.ExifImageWidth: stated[0], Base.ExifImageHeight: stated[1]}
    with Image.open(drone_photo(tmp_path / "taken.jpg", LASER + tags, camera)) as taken:
        (exif := taken.getexif())[Base.Software] = software
        Image.new("RGB", size).save(tmp_path / "a.jpg", exif=exif, xmp=taken.info["xmp"])
    assert read_metadata(tmp_path / "a.jpg").mm_per_px == (scale and pytest.approx(scale, rel=1e-3))


def test_nonsense_is_left_out(tmp_path):
    no_fix = SYDNEY | {GPS.GPSLatitude: (0, 0, 0), GPS.GPSLongitude: (0, 0, 0)}
    photo = drone_photo(tmp_path / "a.jpg", ">", {Base.DateTimeOriginal: "0000:00:00 00:00:00"}, no_fix)
    assert read_metadata(photo) == Metadata()


def test_size_time_and_place_reach_the_files(photos, tmp_path):
    photo, out = drone_photo(tmp_path / "a.jpg"), tmp_path / "out"
    inspection = flawlens.inspect(photo, "steel", out)
    [entry], [finding] = inspection.inputs, inspection.findings
    assert (entry.taken, entry.position) == ("2026-05-04T10:20:30", Position(-33.86, 151.2))
    assert finding.size.approximate and finding.size.mm[1] == pytest.approx(8 * finding.size.px[1], rel=1e-3)
    [feature] = json.loads((out / "findings.geojson").read_text())["features"]
    assert (feature["geometry"]["coordinates"], feature["properties"]["id"]) == ([151.2, -33.86], "F-001")
    assert not flawlens.inspect(photo, "steel", out, mm_per_px=0.5).findings[0].size.approximate
    assert flawlens.inspect(photos, "steel", out).findings[0].size.mm is None
    assert not (out / "findings.geojson").exists()


@needs_real_data
def test_a_real_drone_photo_has_a_place_and_no_scale():
    metadata = read_metadata(REAL_DATA / "photos" / "DJI_0018.JPG")
    assert (round(metadata.position.latitude), round(metadata.position.longitude)) == (47, -92)
    assert metadata.taken.startswith("2016-06-23") and metadata.mm_per_px is None

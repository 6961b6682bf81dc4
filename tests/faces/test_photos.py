import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from camojax.faces.photos import UnusablePhoto, read_photo

# How a camera stores the upright picture under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def difference(one, other):
    assert one.shape == other.shape and one.dtype == np.uint8
    return abs(one.astype(int) - other).mean()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_is_upright(tmp_path, save, collins, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / f"a.{suffix}", STORED[orientation](collins), exif=exif)
    assert difference(read_photo(path), collins) < 5
    assert read_photo(path, least_side=150).shape == (128, 150, 3)


@pytest.mark.parametrize("suffix", ["heic", "avif"])
def test_a_turned_phone_photo_is_turned_once(tmp_path, save, collins, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save(tmp_path / f"a.{suffix}", STORED[6](collins), exif=exif.tobytes(), quality=90)
    assert difference(read_photo(path), collins) < 5


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("L", "JPEG"), ("LA", "PNG"), ("P", "PNG"), ("RGBA", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF")],
)
def test_every_mode_gives_its_colours(tmp_path, save, collins, mode, kind):
    image = Image.fromarray(collins)
    path = save(tmp_path / "a.jpg", image.quantize() if mode == "P" else image.convert(mode), kind)
    expected = np.asarray(image.convert("L").convert("RGB")) if mode[0] == "L" else collins
    assert difference(read_photo(path), expected) < 5


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
def test_sixteen_bits_are_scaled(tmp_path, save, collins, suffix):
    path = save(tmp_path / f"a.{suffix}", collins[..., 1].astype(np.uint16) * 257)
    assert difference(read_photo(path), collins[..., [1, 1, 1]]) == 0


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic", "avif", "tiff", "bmp"])
def test_a_cut_off_file_says_so(tmp_path, save, collins, suffix):
    path = save(tmp_path / f"a.{suffix}", collins[:96, :96])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(UnusablePhoto, match="cut off"):
        read_photo(path)


def test_an_absurd_size_is_refused_from_the_header(tmp_path, save, collins):
    path = save(tmp_path / "a.png", collins)
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(UnusablePhoto, match="larger than 210 megapixels"):
        read_photo(path)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_needs_its_pixels_but_not_its_end_marker(tmp_path, save, collins, options):
    path = save(tmp_path / "a.jpg", collins, **options)
    whole, data = read_photo(path), path.read_bytes()
    path.write_bytes(data[:-2])
    assert difference(read_photo(path), whole) == 0
    restart = data.rfind(b"\xff\xd3")  # -1 without restart markers, which leaves half of the end marker
    for end in [len(data) // 2, len(data) - 200, *([restart] if restart > 0 else [])]:
        path.write_bytes(data[:end])
        with pytest.raises(UnusablePhoto, match="cut off"):
            read_photo(path)


def test_odd_exif_data_does_not_spoil_a_photo(tmp_path, save, collins):
    orientation = struct.pack(">HHIHH", 0x0112, 3, 1, 8, 0)
    resolution = struct.pack(">HHII", 0x011B, 10, 1, 38)  # a signed fraction, where none is allowed
    tags = b"MM\0*" + struct.pack(">IH", 8, 2) + orientation + resolution + struct.pack(">Iii", 0, -72, 0)
    turned = save(tmp_path / "a.jpg", STORED[8](collins), exif=b"Exif\0\0" + tags)
    garbled = save(tmp_path / "b.jpg", collins, exif=b"Exif\0\0not a TIFF header")
    assert difference(read_photo(turned), collins) < 5 and difference(read_photo(garbled), collins) < 5


def hdr_signal(photo, transfer):
    """An sRGB photo in BT.2100, from the standards' forward formulas."""
    levels = photo / 255
    linear = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    wide = linear @ np.array([[0.627, 0.069, 0.016], [0.329, 0.920, 0.088], [0.043, 0.011, 0.896]])
    if transfer == 16:
        power = (wide * 0.0203) ** (2610 / 16384)
        return ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)
    scene = wide * 0.265
    return np.where(scene > 1 / 12, 0.1788 * np.log(abs(12 * scene - 0.2847)) + 0.5599, np.sqrt(3 * scene))


@pytest.mark.parametrize("transfer", [16, 18])
@pytest.mark.parametrize("suffix", ["heic", "avif"])
def test_an_hdr_photo_has_the_colours_of_the_ordinary_one(tmp_path, save, collins, suffix, transfer):
    photo, path = collins[64:160, 96:192], tmp_path / f"a.{suffix}"
    signal = hdr_signal(photo, transfer)
    if suffix == "heic":
        file = pillow_heif.from_bytes("RGB;16", (96, 96), np.uint16(signal * 65535).tobytes())
        file.save(path, quality=95, color_primaries=9, transfer_characteristics=transfer)
    else:
        head, box, rest = save(path, np.uint8(signal * 255 + 0.5), quality=95).read_bytes().partition(b"nclx")
        path.write_bytes(head + box + struct.pack(">HH", 9, transfer) + rest[4:])
    assert difference(read_photo(path), photo) < 5 < difference(np.uint8(signal * 255), photo) / 2


def icc_profile(name="sRGB built-in", cicp=b""):
    """Little CMS's sRGB profile under a name of the same length, with any cicp tag's data at its end."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    renamed = profile.replace("sRGB built-in".encode("utf-16-be"), name.ljust(13).encode("utf-16-be"))
    return renamed + (b"cicp\0\0\0\0" + cicp + b"\0\1" if cicp else b"")


@pytest.mark.parametrize("transfer", [16, 18])
@pytest.mark.parametrize("marked_by", ["chunk", "box beside a profile", "profile's tag", "profile's name"])
def test_hdr_is_found_however_the_file_marks_it(tmp_path, save, collins, marked_by, transfer):
    photo, chunks = collins[64:160, 96:192], PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([9, transfer, 0, 1]))
    box = {"color_primaries": 9, "transfer_characteristics": transfer, "pixel_aspect_ratio": (2, 1)}
    name, options = {
        "chunk": ("a.png", {"pnginfo": chunks}),
        "box beside a profile": ("a.heic", box),
        "profile's tag": ("a.heic", {"icc_profile": icc_profile(cicp=bytes([9, transfer]))}),
        "profile's name": (
            "a.png",
            {"icc_profile": icc_profile(f"BT.2100 {'PQ' if transfer == 16 else 'HLG'}")},
        ),
    }[marked_by]
    path = save(tmp_path / name, np.uint8(hdr_signal(photo, transfer) * 255 + 0.5), quality=95, **options)
    if options is box:  # libheif writes only one of the two, so another box is made into the profile
        path.write_bytes(path.read_bytes().replace(b"pasp\0\0\0\2", b"colrprof"))
        assert "icc_profile" in pillow_heif.open_heif(path).info
    assert difference(read_photo(path), photo) < 5


@pytest.mark.parametrize("profile", [icc_profile(), icc_profile(cicp=bytes([12, 13])), b"cut"], ids=range(3))
@pytest.mark.parametrize("suffix", ["png", "heic"])
def test_an_ordinary_profile_changes_nothing(tmp_path, save, collins, suffix, profile):
    path = save(tmp_path / f"a.{suffix}", collins[:96, :96], quality=95, icc_profile=profile)
    assert difference(read_photo(path), collins[:96, :96]) < 3

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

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

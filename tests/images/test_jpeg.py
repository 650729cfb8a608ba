import io
import struct

import numpy as np
import pytest
from imagecodecs import jpeg8_encode, ljpeg_encode
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from skdbn.images import read_image, sample_patches

JFIF = b"JFIF\0\1\1\0\0\1\0\1\0\0"
LOSSLESS = b"\xff\xc3"


def noise(bits, *channels):
    dtype = np.min_scalar_type(2**bits - 1)
    return np.random.default_rng(0).integers(2**bits, size=(16, 24, *channels), dtype=dtype)


def lossless(pixels, bits, **options):
    return jpeg8_encode(pixels, lossless=True, bitspersample=bits, **options)


def with_segment(data, marker, content):
    return data[:2] + struct.pack(">BBH", 0xFF, marker, 2 + len(content)) + content + data[2:]


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "a.jpg").write_bytes(data)
        return read_image(tmp_path / "a.jpg", as_gray=False)

    return read


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_a_lossless_file_keeps_its_values(read, bits, channels):
    pixels = noise(bits, *channels)
    assert_array_equal(read(lossless(pixels, bits)), pixels, strict=True)


def test_another_encoder_and_depth(read):
    assert_array_equal(read(ljpeg_encode(noise(14), bitspersample=14)), noise(14), strict=True)


def test_padding_between_segments_is_skipped(read):
    data = lossless(noise(12), 12).replace(LOSSLESS, b"\xff" + LOSSLESS)
    assert_array_equal(read(data), noise(12))


@pytest.mark.parametrize("channels", [(), (3,)])
def test_a_lossy_file_keeps_its_12_bits(read, channels):
    pixels = noise(12, *channels)
    assert_allclose(read(jpeg8_encode(pixels, 100, subsampling="444")), 1.0 * pixels, atol=4)


def test_lossless_ycbcr_becomes_rgb_whether_open_or_not(read):
    samples = noise(8, 3)
    data = with_segment(lossless(samples, 8), 0xE0, JFIF)
    expected = Image.frombytes("YCbCr", (24, 16), samples.tobytes()).convert("RGB")
    assert_allclose(read(data), np.asarray(expected, float), atol=1)
    sources = Image.open(io.BytesIO(data)), read(data)
    assert_array_equal(*(sample_patches(source, 1, 20, random_state=0) for source in sources))


@pytest.mark.parametrize("bits", [8, 12])
def test_cmyk_becomes_rgb(read, bits):
    light = noise(bits, 4)
    data = lossless(light, bits, colorspace="CMYK", outcolorspace="CMYK")
    assert_allclose(read(data), light[:, :, :3] / (2**bits - 1) * light[:, :, 3:], atol=0.51)


def test_it_is_turned_upright_and_a_thumbnail_hides_no_truncation(read):
    exif = Image.Exif()
    exif[274] = 6
    data = with_segment(lossless(noise(12), 12), 0xE1, exif.tobytes() + jpeg8_encode(noise(8)))
    assert_array_equal(read(data), np.rot90(noise(12), -1))
    for end in (-3, -100, data.index(LOSSLESS) + 6):
        with pytest.raises(ValueError, match=r"a\.jpg is truncated"):
            read(data[:end])


def test_an_enormous_file_is_refused_from_its_header(read):
    data = lossless(noise(12), 12).replace(struct.pack(">BHH", 12, 16, 24), b"\x0c" + b"\x28" * 4)
    with pytest.raises(ValueError, match=r"a\.jpg is too large.*89,478,485"):
        read(data)


def test_an_unreadable_kind_is_not_called_damaged(read):
    for data in lossless(noise(8), 8).replace(LOSSLESS, b"\xff\xcb"), lossless(noise(12, 2), 12):
        with pytest.raises(ValueError, match=r"a\.jpg is a .* cannot be read"):
            read(data)

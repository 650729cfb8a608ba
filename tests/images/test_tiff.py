import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import load_sample_images

from skdbn.images import read_image, sample_patches

PHOTOGRAPH = Image.fromarray(load_sample_images().images[1][200:224, 300:340])


def noise(dtype, *channels):
    rng = np.random.default_rng(0)
    shape = (18, 24, *channels)
    if np.dtype(dtype).kind == "f":
        return rng.random(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype=dtype)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def round_trip(path, pixels, tags=None, **options):
    """Write, overwrite `tags` with what tifffile would not write itself, and read."""
    tifffile.imwrite(path, pixels, **options)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for name, value in (tags or {}).items():
            tiff.pages[0].tags[name].overwrite(value)
    return read_image(path, as_gray=False)


@pytest.mark.parametrize(
    "dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
)
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("options", [{}, {"compression": "lzw", "tile": (16, 16), "bigtiff": True}])
def test_every_type_keeps_its_values(path, dtype, byteorder, options):
    options = {**options, "byteorder": byteorder}
    assert_array_equal(round_trip(path, noise(dtype), **options), noise(dtype), strict=True)
    planes = np.moveaxis(noise(dtype, 3), 2, 0)
    colour = round_trip(path, planes, photometric="rgb", planarconfig="separate", **options)
    assert_array_equal(colour, noise(dtype, 3), strict=True)


@pytest.mark.parametrize(
    ("dtype", "stored", "meant"),
    [
        ("?", [0, 1], [255, 0]),
        ("u1", [0, 55], [255, 200]),
        ("u2", [0, 535], [65535, 65000]),
        ("u4", [0, 2**32 - 2], [2**32 - 1, 1]),
        ("u8", [0, 2**64 - 2], [2**64 - 1, 1]),
        ("i2", [-32768, 32767], [32767, -32768]),
        ("f4", [0, 0.75], [1, 0.25]),
    ],
)
def test_white_is_zero_is_inverted(path, dtype, stored, meant):
    pixels = round_trip(path, np.array([stored], dtype), photometric="miniswhite", byteorder=">")
    assert pixels.tolist() == [meant]


@pytest.mark.parametrize(
    ("bits", "photometric", "meant"),
    [(2, 1, [0, 85]), (4, 1, [17, 34]), (4, 0, [238, 221]), (12, 0, [4095 - 0x123, 4095 - 0x456])],
)
def test_packed_samples(path, bits, photometric, meant):
    stored = np.array([[0x12, 0x34, 0x56]], np.uint8)
    tags = {"ImageWidth": 2, "BitsPerSample": bits}
    assert round_trip(path, stored, tags, photometric=photometric).tolist() == [meant]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("1", "group4"),
        ("1", "raw"),
        ("L", "packbits"),
        ("P", "tiff_lzw"),
        ("RGB", "jpeg"),
        ("CMYK", "tiff_lzw"),
        ("YCbCr", "jpeg"),
        ("YCbCr", "tiff_lzw"),
        ("LAB", "tiff_lzw"),
    ],
)
def test_common_files_agree_with_pillow(path, mode, compression, orientation):
    PHOTOGRAPH.convert(mode).save(path, compression=compression, tiffinfo={274: orientation})
    with Image.open(path) as image:
        expected = np.asarray(image.convert("L" if mode in ("1", "L") else "RGB"))
    assert_array_equal(read_image(path, as_gray=False), expected, strict=True)


def test_orientation_in_xmp_is_applied(path):
    xmp = (700, "B", None, b'<rdf:Description tiff:Orientation="8"/>')
    assert_array_equal(round_trip(path, noise("u2"), extratags=[xmp]), np.rot90(noise("u2")))


@pytest.mark.parametrize("scale", [1, 256, 257])
def test_a_palette_may_have_8_or_16_bits(path, scale):
    palette = np.random.default_rng(1).integers(0, 256, (256, 3), np.uint8)
    pixels = round_trip(path, noise("u1"), colormap=palette.T.astype(np.uint16) * scale)
    assert_array_equal(pixels, palette[noise("u1")], strict=True)


def test_16_bit_cmyk_keeps_its_depth(path):
    inks = np.array([[[0, 65535, 535, 0], [0, 65535, 13107, 13107]]], np.uint16)
    pixels = round_trip(path, inks, photometric="separated")
    assert pixels.tolist() == [[[65535, 0, 65000], [52428, 0, 41942]]]


@pytest.mark.parametrize(
    ("extra", "meant", "n_usable"), [((0, 0), 20, 4), ((1, 0), 100, 3), ((0, 2), 20, 3)]
)
def test_only_alpha_hides_pixels(path, extra, meant, n_usable):
    stored = np.full((2, 2, 5), 51, np.uint8)
    stored[:, :, :3] = [[[20], [30]], [[40], [50]]]
    stored[1, 1, 3:] = 0
    options = {"photometric": "rgb", "planarconfig": "contig", "extrasamples": extra}
    assert_allclose(round_trip(path, stored, **options)[0, 0], meant)
    with pytest.raises(ValueError, match=f"only {n_usable} usable"):
        sample_patches(path, 1, 5)


def test_the_first_page_is_read(path):
    pages = np.moveaxis(noise("i2", 5), 2, 0)
    assert_array_equal(round_trip(path, pages), pages[0])


def test_content_decides_and_not_the_suffix(path):
    assert_array_equal(round_trip(path.with_suffix(".png"), noise("f8")), noise("f8"))
    PHOTOGRAPH.save(path, "png")
    assert_array_equal(read_image(path, as_gray=False), PHOTOGRAPH)


def test_uncompressed_ycbcr_becomes_rgb(path):
    stored = np.array([[[90, 128, 128], [76, 85, 255]]], np.uint8)
    pixels = round_trip(path, stored, photometric="ycbcr")
    assert_allclose(pixels, [[[90, 90, 90], [254, 0, 0]]], atol=1)


def test_a_file_cut_within_its_tags_is_refused(path):
    PHOTOGRAPH.save(path, compression="tiff_lzw")  # This puts the bit depths last.
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(ValueError, match=r"a\.tif is truncated"):
        read_image(path)


@pytest.mark.parametrize("compression", [None, "lzw", "jpeg"])
def test_a_truncated_file_is_refused(path, compression):
    tifffile.imwrite(path, noise("u1", 3), compression=compression)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=r"a\.tif is truncated"):
        read_image(path)


@pytest.mark.parametrize(
    ("pixels", "tags", "options", "message"),
    [
        (noise("u1"), {"ImageWidth": 10_000, "ImageLength": 10_000}, {}, "too large.*89,478,485"),
        (noise("u1"), {"ImageWidth": 60_000, "SamplesPerPixel": 9000}, {}, "too large.*GiB"),
        (noise("u1"), {"ImageLength": 40}, {"compression": "lzw"}, "strips or tiles are missing"),
        (noise("f4") + 1j, {}, {}, "cannot be read as intensities"),
        (noise("f4") * 9, {}, {"photometric": "miniswhite"}, "outside 0 to 1"),
        (noise("u2"), {"PhotometricInterpretation": 32803}, {}, "CFA"),
        (noise("u1", 3), {"YCbCrSubSampling": (2, 2)}, {"photometric": "ycbcr"}, "subsampling"),
    ],
)
def test_what_cannot_be_read_is_explained(path, pixels, tags, options, message):
    with pytest.raises(ValueError, match=rf"a\.tif .*{message}"):
        round_trip(path, pixels, tags, **options)

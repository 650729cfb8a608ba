import io

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageSequence

from skdbn.images import sample_patches

PIXELS = np.random.default_rng(0).integers(1, 200, (20, 30, 3), np.uint8)


def patches(images):
    return sample_patches(images, 2, 60, drop_clipped=False, random_state=0)


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        ("P", "a.gif", {}),
        ("P", "a.png", {"transparency": 17}),
        ("L", "a.png", {"transparency": 100}),
        ("1", "a.png", {}),
        ("CMYK", "a.jpg", {}),
        *((mode, "a.tif", {"compression": "tiff_lzw"}) for mode in ("P", "CMYK", "YCbCr", "LAB")),
    ],
)
def test_an_open_image_gives_what_its_file_gives(tmp_path, mode, name, options, is_loaded):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(PIXELS).convert(mode).save(tmp_path / name, exif=exif, **options)
    with Image.open(tmp_path / name) as image:
        if is_loaded:
            image.load()
        assert_array_equal(patches(image), patches(tmp_path / name))
        assert_array_equal(patches([[image], image]), patches([tmp_path / name] * 2))


def test_palette_and_cmyk_images_give_their_colours():
    inks = np.dstack([255 - PIXELS, np.zeros_like(PIXELS[:, :, 0])])
    assert_array_equal(patches(Image.frombytes("CMYK", (30, 20), inks.tobytes())), patches(PIXELS))
    indexed = Image.fromarray(PIXELS[:, :, 0])
    palette = PIXELS.reshape(-1, 3)[:256]
    indexed.putpalette(palette.tobytes())
    assert_array_equal(patches(indexed), patches(palette[PIXELS[:, :, 0]]))


def test_every_page_of_an_open_tiff_keeps_its_sign():
    pages = np.moveaxis(PIXELS, 2, 0).astype(np.int8)
    file = io.BytesIO()
    tifffile.imwrite(file, pages, photometric="minisblack")
    assert_array_equal(patches(ImageSequence.Iterator(Image.open(file))), patches(pages))


def test_an_edit_counts_and_a_closed_image_is_refused(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.tif")
    with Image.open(tmp_path / "a.tif") as image:
        image.paste(Image.fromarray(PIXELS // 2))
    assert_array_equal(patches(image), patches(PIXELS // 2))
    with Image.open(tmp_path / "a.tif") as image:
        pass
    with pytest.raises(ValueError, match=r"a\.tif was closed"):
        patches(image)


@pytest.mark.parametrize(
    "wrap", [lambda a: a, lambda a: a[None], lambda a: [PIXELS, a], lambda a: [list(a)]]
)
def test_masked_pixels_are_refused(wrap):
    with pytest.raises(ValueError, match="mask"):
        patches(wrap(np.ma.masked_greater(PIXELS, 190)))
    assert_array_equal(patches(wrap(np.ma.masked_greater(PIXELS, 200))), patches(wrap(PIXELS)))

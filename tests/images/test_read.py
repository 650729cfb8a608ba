import struct
import sys
import zlib
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import load_sample_images

from skdbn.images import list_images, read_image, read_images, sample_patches


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(1, np.iinfo(dtype).max, shape).astype(dtype)


def write_png16(path, pixels, size=None, exif=None):
    """Pillow cannot write 16-bit colour."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    height, width = size or pixels.shape[:2]
    header = struct.pack(
        ">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[pixels.shape[2]], 0, 0, 0
    )
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", rows)
    chunks += chunk(b"eXIf", exif.tobytes().removeprefix(b"Exif\0\0")) if exif else b""
    chunks += chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


@pytest.mark.parametrize("name", ["a.iml", "A.IMC"])
def test_van_hateren_is_big_endian_and_loses_its_padding(tmp_path, name):
    pixels = noise(1024, 1536, dtype=np.uint16)
    pixels.astype(">u2").tofile(tmp_path / name)
    assert_array_equal(read_image(tmp_path / name), pixels[:, 2:-2], strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("name", ["a.png", "ä 图.TIF"])
def test_grey_keeps_its_values(tmp_path, name, dtype):
    pixels = noise(7, 9, dtype=dtype)
    Image.fromarray(pixels).save(tmp_path / name)
    assert_array_equal(read_image(str(tmp_path / name)), pixels)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_16_bit_colour_png_keeps_both_bytes(tmp_path, channels):
    pixels = noise(7, 9, channels, dtype=np.uint16)
    write_png16(tmp_path / "a.png", pixels)
    expected = pixels[:, :, 0] if channels == 2 else pixels[:, :, :3]
    assert_array_equal(read_image(tmp_path / "a.png", as_gray=False), expected, strict=True)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "LA", "1", "CMYK"])
def test_every_mode_gives_luminance(tmp_path, mode):
    image = Image.fromarray(noise(7, 9, 3)).convert(mode)
    path = tmp_path / ("a.tiff" if mode == "CMYK" else "a.png")
    image.save(path)
    assert_allclose(read_image(path), np.asarray(image.convert("RGB").convert("L")), atol=0.51)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_exif_orientation_is_applied(tmp_path, suffix):
    image, exif = Image.fromarray(noise(8, 16)), Image.Exif()
    exif[274] = 6
    image.save(tmp_path / f"plain.{suffix}")
    image.save(tmp_path / f"turned.{suffix}", exif=exif)
    plain, turned = read_images(tmp_path)
    assert_array_equal(turned, np.rot90(plain, -1))


def test_stray_files_are_skipped(tmp_path):
    for folder in ("folder.png", ".cache"):
        (tmp_path / folder).mkdir()
    for name in ("b.JPG", "é.png", "folder.png/c.png", ".cache/d.png"):
        Image.fromarray(noise(8, 8)).save(tmp_path / name)
    for name in ("._b.JPG", ".DS_Store", "Thumbs.db", "notes.txt"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    assert [path.name for path in list_images(tmp_path)] == ["b.JPG", "é.png"]
    assert len(list_images(tmp_path, recursive=True)) == 3


def test_the_order_is_the_same_where_paths_compare_without_case(tmp_path, monkeypatch):
    names = ["B.png", "_.png", "a/Z.png", "a/c.png", "a-b.png", "a.png"]
    (tmp_path / "a").mkdir()
    for name in names:
        (tmp_path / name).touch()
    monkeypatch.setattr(Path, "__lt__", lambda a, b: PureWindowsPath(a) < PureWindowsPath(b))
    assert list_images(tmp_path, recursive=True) == [tmp_path / name for name in names]


@pytest.mark.parametrize("keep", [0, 20, 1000])
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "iml"])
@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_a_truncated_file_is_named(tmp_path, suffix, keep):
    path = tmp_path / f"broken.{suffix}"
    Image.fromarray(noise(64, 64)).save(path, "png" if suffix == "iml" else None)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ValueError, match=rf"broken\.{suffix}.*truncated"):
        sample_patches(tmp_path, 4, 10)


@pytest.mark.parametrize("side", [10_000, 100_000])
def test_an_enormous_file_is_refused_from_its_header(tmp_path, side):
    write_png16(tmp_path / "huge.png", noise(1, 1, 3), size=(side, side))
    with pytest.raises(ValueError, match=r"huge\.png is too large.*89,478,485"):
        read_image(tmp_path / "huge.png")


def test_missing_things_are_named(tmp_path):
    with pytest.raises(ValueError, match="holds no images"):
        list_images(tmp_path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        list_images(tmp_path / "nowhere")
    with pytest.raises(FileNotFoundError, match="nowhere"):
        sample_patches(tmp_path / "nowhere", 4, 1)


@pytest.mark.parametrize(
    ("module", "name"), [("PIL.Image", "a.png"), ("tifffile", "a.tif"), ("imagecodecs", "a.tif")]
)
def test_a_missing_library_names_the_extra(tmp_path, monkeypatch, module, name):
    Image.fromarray(noise(8, 8)).save(tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"skdbn\[images\]"):
        read_image(tmp_path / name)


@pytest.mark.parametrize("brightest", [200, 6000, 32000])
def test_a_byte_swapped_van_hateren_file_is_refused(tmp_path, brightest):
    photograph = Image.fromarray(load_sample_images().images[1]).convert("L").resize((1536, 1024))
    pixels = (np.asarray(photograph) / 255 * brightest).astype(np.uint16)
    pixels.astype(">u2").tofile(tmp_path / "right.imc")
    pixels.astype("<u2").tofile(tmp_path / "swapped.imc")
    assert_array_equal(read_image(tmp_path / "right.imc"), pixels[:, 2:-2])
    with pytest.raises(ValueError, match=r"swapped\.imc has the wrong byte order"):
        read_image(tmp_path / "swapped.imc")


def test_16_bit_colour_png_is_turned_upright_whether_open_or_not(tmp_path):
    pixels = noise(7, 9, 3, dtype=np.uint16)
    exif = Image.Exif()
    exif[274] = 8
    write_png16(tmp_path / "a.png", pixels, exif=exif)
    assert_array_equal(read_image(tmp_path / "a.png", as_gray=False), np.rot90(pixels))
    with Image.open(tmp_path / "a.png") as image:
        patches = sample_patches(image, 2, 20, random_state=0)
    assert_array_equal(patches, sample_patches(np.rot90(pixels), 2, 20, random_state=0))

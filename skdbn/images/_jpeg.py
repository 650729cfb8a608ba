"""Decode the JPEGs that Pillow cannot: those that are lossless, or do not have 8 bits."""

from io import SEEK_CUR, BytesIO
from typing import BinaryIO, NamedTuple

import numpy as np

from skdbn.images._guards import UnsupportedImageError, import_extra
from skdbn.images._orientation import ORIENTATION_TAG, upright
from skdbn.images._pillow import open_within_limit
from skdbn.images._tiff_colour import cmyk_to_rgb

_START, _SCAN, _END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
# The marker of a frame's header names its coding.
_LOSSY = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)
_LOSSLESS = 0xC3
_UNREADABLE = (0xC5, 0xC6, 0xC7, 0xCB, 0xCD, 0xCE, 0xCF, 0xDE, 0xF7)
_RGB_OF_CHROMA = ((0, -0.344136, 1.772), (1.402, -0.714136, 0))  # of Cb and Cr, by JFIF


class Header(NamedTuple):
    coding: int
    bits: int
    bits_offset: int
    n_channels: int
    scan_offset: int


def special_header(file: BinaryIO) -> Header | None:
    """Return the header of such a JPEG. Any other file, sound or not, is left to Pillow."""
    file.seek(0)
    if file.read(2) != _START:
        return None
    frame = None
    while (marker := file.read(2)) != _SCAN:
        if len(marker) < 2:
            return None
        if marker[0] != 0xFF or marker[1] in (0, 0xFF):  # padding, or a stray byte
            file.seek(-1, SEEK_CUR)
            continue
        length = int.from_bytes(file.read(2), "big")
        offset, segment = file.tell(), file.read(max(0, length - 2))
        if not frame and marker[1] in (*_LOSSY, _LOSSLESS, *_UNREADABLE) and len(segment) > 5:
            frame = marker[1], segment[0], offset, segment[5]
    header = Header(*frame, file.tell()) if frame else None
    return None if header and header.coding in _LOSSY and header.bits == 8 else header


def decode_jpeg(file: BinaryIO, header: Header) -> np.ndarray:
    """Return the pixels at their full depth, upright: grey or RGB."""
    if header.coding in _UNREADABLE or header.n_channels == 2:
        raise UnsupportedImageError(
            "is a hierarchical, arithmetic lossless, two-channel or JPEG-LS file, which cannot be "
            "read. Save it as PNG or TIFF."
        )
    file.seek(0)
    data = file.read()
    # Pillow checks the size and reads the tags as for any JPEG, if the header says 8 bits.
    before, after = data[: header.bits_offset], data[header.bits_offset + 1 :]
    image = open_within_limit(BytesIO(before + bytes([8]) + after))
    if data.find(_END, header.scan_offset) < 0:  # libjpeg would make up the rest
        raise EOFError("the end of the image is missing")
    decode = import_extra("imagecodecs").jpeg_decode
    is_ycbcr = image.mode == "RGB" and ("jfif" in image.info or image.info.get("adobe_transform"))
    if is_ycbcr and header.coding == _LOSSLESS:  # in which libjpeg converts no colours
        pixels = _ycbcr_to_rgb(decode(data, colorspace="YCbCr", outcolorspace="YCbCr"), header.bits)
    else:
        pixels = decode(data)
    if image.mode == "CMYK":  # stored inverted, as Pillow also assumes
        pixels = cmyk_to_rgb(2**header.bits - 1 - pixels, header.bits)
    return upright(pixels, image.getexif().get(ORIENTATION_TAG))


def _ycbcr_to_rgb(samples: np.ndarray, bits: int) -> np.ndarray:
    chroma = samples[:, :, 1:].astype(np.float32) - 2 ** (bits - 1)
    rgb = samples[:, :, :1] + chroma @ np.array(_RGB_OF_CHROMA, np.float32)
    return rgb.round().clip(0, 2**bits - 1).astype(samples.dtype)

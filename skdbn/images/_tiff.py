"""Decode a page of a TIFF file."""

import math
import re
import struct
from typing import Any, BinaryIO

import numpy as np

from skdbn._runtime.limits import MAX_ARRAY_BYTES
from skdbn.images._guards import (
    MAX_PIXELS,
    SIZE_REMEDY,
    UnsupportedImageError,
    import_extra,
    too_large,
)
from skdbn.images._orientation import ORIENTATION_TAG, upright
from skdbn.images._pillow import decode_with_pillow
from skdbn.images._tiff_colour import UNCOMPRESSED, Photometric, to_grey_or_rgb

# Classic TIFF and BigTIFF, in either byte order.
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_JPEG = 7
# CCITT (2, 3, 4, 32771), old-style JPEG and ThunderScan. The tifffile of Python 3.10 lacks CCITT.
_PILLOW_COMPRESSIONS = (2, 3, 4, 32771, 6, 32809)
_INTERLEAVED = 1
_SAMPLE_TAGS = {258, 338, 339}  # BitsPerSample, ExtraSamples, SampleFormat
_XMP_ORIENTATION = re.compile(r'tiff:Orientation(?:="|>)([1-8])')


def decode_tiff(file: BinaryIO, index: int = 0) -> np.ndarray:
    """Return one page, upright: grey or RGB, then alpha if there is any."""
    import_extra("imagecodecs")  # Without it tifffile would blame the file's compression.
    with import_extra("tifffile").TiffFile(file) as tiff:
        page = tiff.pages[index]
        _check_size(page)
        _check_complete(page)
        if _is_for_pillow(page):
            if tiff.is_bigtiff and tiff.byteorder == ">":
                raise UnsupportedImageError(
                    "is a big-endian BigTIFF in YCbCr, CIELAB or a fax or obsolete compression, "
                    "which cannot be read. Save it as grey or RGB with LZW compression."
                )
            return decode_with_pillow(file, index)
        if page.dtype is None or page.dtype.kind not in "biuf":
            raise UnsupportedImageError(
                f"has {page.bitspersample}-bit samples of SampleFormat {page.sampleformat}, "
                "which cannot be read as intensities. Save it as integers or floats."
            )
        if page.is_subsampled and page.compression == UNCOMPRESSED:
            raise UnsupportedImageError("has uncompressed chroma subsampling. Save it as RGB.")
        # The axes are plane, depth, row, column and sample. Planes or samples are the channels.
        stored = page.asarray(squeeze=False)[:, 0]
        samples = np.moveaxis(stored, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        return upright(to_grey_or_rgb(samples, page), _orientation(page))


def _is_for_pillow(page: Any) -> bool:
    """tifffile converts no CIELAB, and undoes YCbCr and its subsampling only in a JPEG stream."""
    if page.photometric == Photometric.YCBCR and page.compression != UNCOMPRESSED:
        return page.compression != _JPEG or page.planarconfig != _INTERLEAVED
    return page.photometric == Photometric.CIELAB or page.compression in _PILLOW_COMPRESSIONS


def _orientation(page: Any) -> int | None:
    in_xmp = _XMP_ORIENTATION.search(str(page.tags.valueof("XMP")))
    return page.tags.valueof(ORIENTATION_TAG, int(in_xmp[1]) if in_xmp else None)


def _check_size(page: Any) -> None:
    if max(page.imagelength * page.imagewidth, page.tilelength * page.tilewidth) > MAX_PIXELS:
        raise too_large(MAX_PIXELS)
    if page.nbytes > MAX_ARRAY_BYTES:
        raise UnsupportedImageError(
            f"is too large: its channels would need {page.nbytes / 2**30:,.1f} GiB, and the limit "
            f"for one array is {MAX_ARRAY_BYTES // 2**30} GiB. {SIZE_REMEDY}"
        )


def _check_complete(page: Any) -> None:
    """tifffile fills in lost tags and strips, and some decoders complete a short strip."""
    if any(code not in page.tags for code in _declared_tags(page) & _SAMPLE_TAGS):
        raise EOFError("the description of its samples is missing")
    if min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(page.chunked):
        raise EOFError("strips or tiles are missing")
    end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)))
    # Programs overstate the size of plain strips, and a short one fails by itself.
    if (page.is_tiled or page.compression != UNCOMPRESSED) and end > page.parent.filehandle.size:
        raise EOFError("the pixels run past the end of the file")


def _declared_tags(page: Any) -> set[int]:
    """Return the codes in the page's directory, including those that tifffile could not read."""
    layout = page.parent.tiff
    file = page.parent.filehandle
    file.seek(page.offset)
    (count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    return {
        struct.unpack_from(layout.tagformat1, file.read(layout.tagsize))[0] for _ in range(count)
    }

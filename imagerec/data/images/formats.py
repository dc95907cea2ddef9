"""Tells image files from others, and one format from another, by their first bytes."""

import os
import re

from imagerec.runtime.marks import is_own_picture

_SIGNATURES = re.compile(
    rb"""
      (?P<PNG>  \x89PNG\r\n\x1a\n )
    | (?P<JPEG> \xff\xd8\xff )
    | (?P<GIF>  GIF8[79]a )
    | (?P<BMP>  BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0 )
    | (?P<TIFF> II[*+]\0 | MM\0[*+] )
    | (?P<WebP> RIFF....WEBP )
    | (?P<AVIF> ....ftyp (?: avi[fs] | m[is]f1 (?:....){1,5}? avi[fs] ) )
    | (?P<HEIC> ....ftyp (?: he[iv][cxms] | m[is]f1 ) )
    | (?P<PNM>  P[1-6f] (?: (?: \s | \#[^\n]*\n )+ \d+ ){2} \s )
    """,
    re.VERBOSE | re.DOTALL,
)
SIGNATURE_BYTES = 512

# What people pass in place of an image. The archives are zip, gzip, bzip2, xz, zstd, 7z, rar, tar.
_OTHER_FILES = {
    rb".{128}DICM": "a DICOM file; convert it to PNG or TIFF first",
    rb"PK\x03\x04|\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!|.{257}ustar": (
        "an archive, not an image; unpack it, and pass the folder"
    ),
    rb"version https://git-lfs": "a Git LFS pointer, not the image; run 'git lfs pull'",
    rb"(?i).*<(!doctype html|html|head|body)\b": "a web page, not an image; download it again",
}

# A file with one of these names is meant as an image, so failing to read it is worth a report.
_IMAGE_SUFFIXES = {
    *("png", "apng", "jpg", "jpeg", "jpe", "jfif", "mpo", "gif", "bmp", "tif", "tiff", "webp"),
    *("avif", "heic", "heif", "hif", "pbm", "pgm", "ppm", "pnm", "pfm", "jxl", "jp2", "dcm", "tga"),
}
# Cameras put these beside the photos. They look like TIFF or JPEG, but hold raw data or previews.
_SIDECAR_SUFFIXES = {"thm", "dng", "cr2", "nef", "nrw", "arw", "pef", "srw"}
_DIGIT = re.compile(r"\d")


class Unreadable(Exception):
    """A file gives no picture. The message is the cause, without the file's name."""


def format_of(start: bytes) -> str:
    if match := _SIGNATURES.match(start):
        return str(match.lastgroup)
    if not start:
        raise Unreadable("the file is empty")
    for signature, cause in _OTHER_FILES.items():
        if re.match(signature, start[:SIGNATURE_BYTES], re.DOTALL):
            raise Unreadable(cause)
    raise Unreadable(f"not an image in a known format ({', '.join(_SIGNATURES.groupindex)})")


def is_meant_as_image(entry: os.DirEntry[str]) -> bool:
    suffix = entry.name.rpartition(".")[2].lower()
    if suffix in _IMAGE_SUFFIXES:
        # Large sets number their files, which spares opening each to look for imagerec's mark.
        if not _DIGIT.search(entry.name) and is_own_picture(entry):
            return False
        return entry.is_file() or not os.path.exists(entry)  # A broken link is worth a report.
    if suffix in _SIDECAR_SUFFIXES or not entry.is_file():
        return False
    try:
        with open(entry, "rb") as file:
            return _SIGNATURES.match(file.read(SIGNATURE_BYTES)) is not None
    except OSError:
        return False

"""JPEG and PNG decoding in TensorFlow ops, with EXIF orientation and alpha compositing."""

import tensorflow as tf

from semdraft_tf.media.file_decoding import assert_valid, has_bytes_at, read_uint

MAX_PIXELS = 2**26
_ORIENTATION_TAG = 0x0112
_IFD_ENTRY_BYTES = 12
_MAX_IFD_ENTRIES = 256


def _read_orientation(data: tf.Tensor, exif_marker: bytes) -> tf.Tensor:
    """Return the EXIF orientation from 1 to 8, or 0 if there is none.

    It is in the first image file directory (IFD) of the TIFF block that follows `exif_marker`.
    """
    tiff = tf.strings.split(data, exif_marker, maxsplit=1)[-1]
    big_endian = has_bytes_at(tiff, 0, b"MM\0*")
    ifd_offset = read_uint(tiff, 4, 4, big_endian)
    tag_count = tf.minimum(read_uint(tiff, ifd_offset, 2, big_endian), _MAX_IFD_ENTRIES)
    entry_offsets = ifd_offset + 2 + _IFD_ENTRY_BYTES * tf.range(tag_count + 1)
    mask = read_uint(tiff, entry_offsets, 2, big_endian) == _ORIENTATION_TAG
    mask &= (tf.range(tag_count + 1) < tag_count) & (big_endian | has_bytes_at(tiff, 0, b"II*\0"))
    return tf.reduce_max(tf.where(mask, read_uint(tiff, entry_offsets + 8, 2, big_endian), 0))


def _resize_and_orient(pixels: tf.Tensor, size: int, orientation: tf.Tensor) -> tf.Tensor:
    def has_orientation(*values: int) -> tf.Tensor:
        return tf.reduce_any(orientation == values)

    image = tf.image.resize(pixels, (size, size), antialias=True)
    image = tf.where(has_orientation(5, 6, 7, 8), tf.transpose(image, [1, 0, 2]), image)
    image = tf.where(has_orientation(2, 3, 6, 7), image[:, ::-1], image)
    return tf.where(has_orientation(3, 4, 7, 8), image[::-1], image)


def decode_image(data: tf.Tensor, size: int) -> tf.Tensor:
    """Decode the content of a JPEG or PNG file to RGB values [size, size, 3] from 0 to 255.

    The image is composited over white, resized without cropping, and oriented by its EXIF data.
    """

    def check_size(shape: tf.Tensor) -> tf.Tensor:
        return assert_valid(tf.reduce_prod(tf.cast(shape, tf.int64)) <= MAX_PIXELS, data)

    def decode_jpeg() -> tf.Tensor:
        jpeg = assert_valid(has_bytes_at(data, 0, b"\xff\xd8\xff"), data)
        jpeg = check_size(tf.image.extract_jpeg_shape(jpeg)[:2])
        pixels = tf.io.decode_jpeg(jpeg, 3, dct_method="INTEGER_ACCURATE")
        return _resize_and_orient(pixels, size, _read_orientation(data, b"Exif\0\0"))

    def decode_png() -> tf.Tensor:
        rgba = tf.io.decode_png(check_size(read_uint(data, tf.constant([16, 20]), 4, True)), 4)
        # Below a bit depth of 8, the decoded alpha is correct only if there is a tRNS chunk.
        header = tf.strings.split(data, b"IDAT", maxsplit=1)[0]
        is_opaque = (read_uint(data, 24, 1) < 8) & (tf.size(tf.strings.split(header, b"tRNS")) == 1)
        alpha = tf.where(is_opaque, 255, tf.cast(rgba[..., 3:], tf.int32))
        inverted = tf.cast(255 - rgba[..., :3], tf.uint16) * tf.cast(alpha, tf.uint16)
        pixels = 255 - tf.cast(inverted // 255, tf.uint8)
        return _resize_and_orient(pixels, size, _read_orientation(data, b"eXIf"))

    image = tf.cond(has_bytes_at(data, 0, b"\x89PNG"), decode_png, decode_jpeg)
    return tf.clip_by_value(tf.round(image), 0, 255)

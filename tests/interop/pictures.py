"""`write DIR` saves pictures with Pillow, and what it sees in them; `check DIR` reads Belfry's."""

import struct
import sys
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

RANDOM = np.random.default_rng(1)


def photo(mode: str, size: tuple[int, int] = (37, 22)) -> Image.Image:
    coarse = RANDOM.integers(0, 256, (4, 5, 4), np.uint8)
    bands = [Image.fromarray(coarse[..., i]).resize(size, Image.Resampling.BICUBIC) for i in range(4)]
    image = Image.merge("CMYK" if mode == "CMYK" else "RGBA", bands)
    return image.convert("RGB").quantize(16) if mode == "P" else image.convert(mode)


def as_channels(image: Image.Image) -> dict[str, np.ndarray]:
    rgba = ImageOps.exif_transpose(image).convert("RGBA")
    rgb = Image.alpha_composite(Image.new("RGBA", rgba.size, "white"), rgba).convert("RGB")
    return {"1": np.array(rgb.convert("L"))[..., None], "3": np.array(rgb), "4": np.array(rgba)}


def interlaced_png(pixels: np.ndarray) -> bytes:
    """Pillow reads interlaced and 16-bit RGB files, but cannot write them."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    rows = b"".join(b"\0" + row.tobytes() for y, x, dy, dx in passes for row in pixels[y::dy, x::dx])
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8 * pixels.itemsize, 2, 0, 0, 1)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def write_other_formats(folder: Path) -> None:
    for mode in ("1", "L", "P", "RGB", "RGBA"):
        photo(mode).save(folder / f"{mode}.bmp")
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK"):
        photo(mode).save(folder / f"{mode}.tif")
    for compression in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"):
        photo("RGB").save(folder / f"{compression}.tif", compression=compression)
    photo("1").save(folder / "fax.tif", compression="group4")
    photo("RGB").save(folder / "big.tif", big_tiff=True)
    for mode in ("RGB", "RGBA"):
        photo(mode).save(folder / f"{mode}.webp")
        photo(mode).save(folder / f"{mode}-lossless.webp", lossless=True)
    photo("L").save(folder / "L.gif")
    photo("P").save(folder / "plain.gif", interlace=False)
    photo("P").save(folder / "transparent.gif", transparency=3)
    for extension in ("gif", "webp", "tif"):
        photo("RGB").save(folder / f"frames.{extension}", save_all=True, append_images=[photo("RGB")])


def write_pictures(folder: Path) -> None:
    folder.mkdir()
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        photo(mode).save(folder / f"{mode}.png")
    for mode in ("L", "RGB", "CMYK"):
        photo(mode).save(folder / f"{mode}.jpg")
        photo(mode).save(folder / f"{mode}-progressive.jpg", progressive=True)
    photo("RGB").save(folder / "untransformed.jpg", keep_rgb=True)
    photo("RGB").save(folder / "really-png.JPEG", "PNG")
    photo("RGB").save(folder / "two-views.jpg", "MPO", save_all=True, append_images=[photo("RGB")])
    photo("P").save(folder / "palette-transparent.png", transparency=3)
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<" if orientation % 2 else ">"
        exif[0x010F], exif[0x0112] = "camera", orientation
        for extension in ("jpg", "png", "webp", "tif"):
            photo("RGB").save(folder / f"turned{orientation}.{extension}", exif=exif)
    write_other_formats(folder)
    rgb = np.array(photo("RGB"))
    (folder / "interlaced.png").write_bytes(interlaced_png(rgb))
    (folder / "interlaced16.png").write_bytes(interlaced_png((rgb.astype("u2") * 257).astype(">u2")))
    for path in list(folder.iterdir()):
        np.savez(f"{path}.npz", **as_channels(Image.open(path)))

    # Pillow clips 16-bit grey instead of scaling it.
    grey = photo("L")
    words, floats = np.array(grey).astype("u2") * 257, np.array(grey).astype("f4") / 255
    for name, levels in (("grey16.png", words), ("grey16.tif", words), ("float.tif", floats)):
        Image.fromarray(levels).save(folder / name)
        np.savez(folder / f"{name}.npz", **as_channels(grey))


def write(folder: Path) -> None:
    write_pictures(folder / "pictures")
    noise = RANDOM.uniform(0, 255, (75, 41)).astype("f4")
    resized = {"original": noise}
    for name, method in (("bilinear", Image.Resampling.BILINEAR), ("bicubic", Image.Resampling.BICUBIC)):
        for width, height in ((16, 16), (90, 100), (50, 7), (1, 1)):
            resized[f"{name} {width}"] = np.array(Image.fromarray(noise).resize((width, height), method))
        resized[f"{name} cropped"] = np.array(ImageOps.fit(Image.fromarray(noise), (20, 15), method))
    np.savez(folder / "resized.npz", **{name: array[..., None] for name, array in resized.items()})


def check(folder: Path) -> None:
    for channels, mode in ((1, "L"), (3, "RGB"), (4, "RGBA")):
        image = Image.open(folder / f"{channels}.png")
        assert (image.mode, image.size) == (mode, (7, 5))
        np.testing.assert_array_equal(np.array(image).ravel(), np.arange(35 * channels))


{"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))

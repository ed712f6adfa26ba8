"""The tags that travel from a raw file to its restored version.

Only listed tags travel, so none that describes the old pixels (levels, linearisation, noise,
digests) can outlive them.
"""

import dataclasses
import struct

from tifffile import DATATYPE

from jaxraw.files.tiff_tags import Directory, Reader, Writer

SOFTWARE = "jaxraw"
DESCRIPTIVE = ("Make", "Model", "ImageDescription", "DateTime", "Artist", "Copyright")
WHITE_BALANCE = ("AsShotNeutral", "AsShotWhiteXY")
PROFILE = (
    *(
        f"{name}{illuminant}"
        for name in ("ColorMatrix", "CameraCalibration", "ForwardMatrix", "CalibrationIlluminant")
        for illuminant in (1, 2, 3)
    ),
    *(f"{name}{n}" for name in ("IlluminantData", "ProfileHueSatMapData") for n in (1, 2, 3)),
    *("AnalogBalance", "CameraCalibrationSignature", "ProfileCalibrationSignature"),
    *("ProfileName", "AsShotProfileName", "ProfileCopyright", "ProfileEmbedPolicy"),
    *("ProfileHueSatMapDims", "ProfileHueSatMapEncoding", "ProfileToneCurve"),
    *("ProfileLookTableDims", "ProfileLookTableData", "ProfileLookTableEncoding"),
    *("BaselineExposureOffset", "DefaultBlackRender", "ColorimetricReference"),
)
_MAIN = (
    *DESCRIPTIVE,
    *WHITE_BALANCE,
    *PROFILE,
    *("UniqueCameraModel", "LocalizedCameraModel", "CameraSerialNumber", "LensInfo", "XMP"),
    *("BaselineExposure", "BaselineSharpness", "LinearResponseLimit", "ShadowScale"),
    "DNGPrivateData",
)
_IMAGE = ("DefaultScale", "BestQualityScale", "DefaultUserCrop", "ProfileGainTableMap")
# Some phones and cameras put these in the first directory instead of the EXIF one.
_STRAY_EXIF = ("ExposureTime", "FNumber", "ISOSpeedRatings", "FocalLength", "DateTimeOriginal")
_STALE_EXIF = ("MakerNote", "InteroperabilityTag", "PixelXDimension", "PixelYDimension")
_MAKER_NOTE, _EXIF_PATTERN = 37500, 41730


@dataclasses.dataclass(frozen=True)
class Metadata:
    main: Directory = dataclasses.field(default_factory=Directory)
    image: Directory = dataclasses.field(default_factory=Directory)  # stored beside the raw pixels
    exif: Directory = dataclasses.field(default_factory=Directory)
    gps: Directory = dataclasses.field(default_factory=Directory)

    @classmethod
    def of(cls, reader: Reader, dng_image: Directory | None = None) -> "Metadata":
        """A DNG's tags, given its raw image's directory, or any other file's description."""
        exif, gps = (next(iter(reader.children(n)), Directory()) for n in ("ExifTag", "GPSTag"))
        main = reader.first.only(DESCRIPTIVE if dng_image is None else _MAIN)
        note = exif.blob("MakerNote")
        if note and _MAKER_NOTE in reader.positions and not main.has("DNGPrivateData"):
            # A maker's note holds offsets into its file. Adobe's wrapper records where it lay.
            origin = reader.byte_order + struct.pack(">I", reader.positions[_MAKER_NOTE])
            wrapper = b"Adobe\0MakN" + struct.pack(">I", len(origin) + len(note)) + origin
            main.put("DNGPrivateData", DATATYPE.BYTE, wrapper + note)
        exif = Directory(reader.first.only(_STRAY_EXIF) | exif.without(_STALE_EXIF))
        exif.pop(_EXIF_PATTERN, None)
        return cls(main, (dng_image or Directory()).only(_IMAGE), exif, gps)

    @property
    def camera(self) -> str:
        make, model = self.main.text("Make"), self.main.text("Model")
        named_twice = model.lower().startswith(make.lower().partition(" ")[0])
        return (model if named_twice else f"{make} {model}").strip()

    def add_exif(self, writer: Writer) -> Directory:
        """Writes the EXIF and GPS directories, and returns the tags that point to them."""
        tags = Directory()
        tags.put("Software", DATATYPE.ASCII, SOFTWARE)
        for name, directory in (("ExifTag", self.exif), ("GPSTag", self.gps)):
            if directory:
                tags.put(name, DATATYPE.LONG, writer.add_directory(directory))
        return tags

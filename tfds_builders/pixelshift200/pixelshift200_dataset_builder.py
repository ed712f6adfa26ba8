"""`tfds build tfds_builders/pixelshift200 --manual_dir DIR`"""

from jaxraw.data.pixelshift import PixelShiftBuilder


class Builder(PixelShiftBuilder):
    __doc__ = PixelShiftBuilder.__doc__

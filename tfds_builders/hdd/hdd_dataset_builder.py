"""`tfds build tfds_builders/hdd --manual_dir DIR [--config hard|easy|all|full]`"""

from jaxraw.data.hdd import HddBuilder


class Builder(HddBuilder):
    __doc__ = HddBuilder.__doc__

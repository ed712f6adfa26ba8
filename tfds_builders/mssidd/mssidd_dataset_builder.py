"""`tfds build tfds_builders/mssidd --manual_dir DIR`"""

from jaxraw.data.mssidd import MssiddBuilder


class Builder(MssiddBuilder):
    __doc__ = MssiddBuilder.__doc__

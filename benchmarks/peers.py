"""The PyTorch networks that jaxraw is timed against."""

import importlib
import sys
from typing import Any
from unittest import mock

import torch
from torch import nn

# The peers import packages that the networks timed here never call.
_UNUSED = ("torchvision", "torchvision.transforms", "torchvision.transforms.functional")
sys.modules.update(
    dict.fromkeys([*_UNUSED, "torchvision.ops", "wget", "pkg_resources"], mock.MagicMock())
)
with mock.patch("torch.jit.script", create=True):  # likewise; PyTorch no longer has it
    importlib.import_module("spandrel_extra_arches")  # slow, so once for all the rivals' processes


def _spandrel(name: str, package: str = "spandrel") -> Any:
    """spandrel's copy of the authors' architecture."""
    return getattr(importlib.import_module(f"{package}.architectures.{name}"), name)


def network(name: str, ours: Any) -> nn.Module:
    """The peer of `ours`, a Linen module of that name, with its sizes."""
    match name:
        case "esum":
            return ESUM(ours.width, ours.groups, ours.blocks)
        case "nafnet":
            return _spandrel("NAFNet")(
                img_channel=4,
                width=ours.width,
                middle_blk_num=ours.middle,
                enc_blk_nums=list(ours.encoders),
                dec_blk_nums=list(ours.decoders),
            )
        case "restormer":
            restormer = _spandrel("Restormer", "spandrel_extra_arches")
            return restormer(inp_channels=4, out_channels=4, LayerNorm_type="BiasFree")
        case "mprnet":
            sizes: dict[str, Any] = {"n_feat": 80, "scale_unetfeats": 48, "scale_orsnetfeats": 32}
            mprnet = _spandrel("MPRNet", "spandrel_extra_arches")(in_c=4, out_c=4, **sizes)
            for attention in (mprnet.sam12, mprnet.sam23):  # the authors fix these at RGB
                attention.conv2 = nn.Conv2d(80, 4, 1, bias=False)
                attention.conv3 = nn.Conv2d(4, 80, 1, bias=False)
            return mprnet
        case "uformer":
            sizes = {"img_size": ours.nominal_size, "depths": list(ours.blocks)}
            uformer = _spandrel("Uformer")(in_chans=4, dd_in=4, modulator=True, **sizes)
            uformer.dd_in = 3  # or it would not add its input to its result
            return uformer
        case "dncnn":
            return _spandrel("DnCNN")(in_nc=4, out_nc=4)
        case "drunet":
            return _spandrel("DRUNet")()
    raise KeyError(name)


def demosaicnet() -> nn.Module:
    """Gharbi et al.'s Bayer network. Its time does not depend on its weights."""
    return importlib.import_module("demosaicnet").BayerDemosaick(pretrained=False)


def _conv(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2)


class _Attention(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        squeeze, excite = _conv(width, width // 16, 1), _conv(width // 16, width, 1)
        self.conv_du = nn.Sequential(squeeze, nn.ReLU(inplace=True), excite, nn.Sigmoid())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self.conv_du(x.mean((2, 3), keepdim=True))


class _Residual(nn.Module):
    def __init__(self, *layers: nn.Module):
        super().__init__()
        self.body = nn.Sequential(*layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x).add_(x)


class ESUM(nn.Module):
    """Written from the network's description, with the authors' key names."""

    def __init__(self, width: int = 64, groups: int = 2, blocks: int = 20):
        super().__init__()

        def block() -> nn.Module:
            convs = _conv(width, width), nn.ReLU(inplace=True), _conv(width, width)
            return _Residual(*convs, _Attention(width))

        def group() -> nn.Module:
            return _Residual(*(block() for _ in range(blocks)), _conv(width, width))

        self.first_conv, self.first_conv_upsample = _conv(4, width), _conv(width, width)
        self.backbone = nn.ModuleDict(
            {
                "rcan": _Residual(*(group() for _ in range(groups)), _conv(width, width)),
                "final_conv": _conv(width, width),
                "upsample": _conv(width, width),
                "output_conv": _conv(width, 3),
            }
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rcan, final, upsample, output = self.backbone.values()
        features = self.first_conv_upsample(self.first_conv(x).relu_()).relu_()
        return output(upsample(features + final(rcan(features)).relu_()).relu_())

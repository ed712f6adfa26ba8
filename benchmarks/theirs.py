"""PyTorch's side of each case, in each of its settings."""

from typing import Any

import torch
import torch._inductor.config
from safetensors.torch import save_file

from benchmarks import peers
from benchmarks.cases import Case
from benchmarks.ours import network_of
from benchmarks.rivals import Work
from jaxraw.ops import devices

_DEVICE = "cuda" if torch.cuda.device_count() else "cpu"  # counting does not start CUDA
ON_GPU = _DEVICE == "cuda"


def _peer(case: Case) -> torch.nn.Module:
    torch.manual_seed(0)
    network = peers.network(case.name, network_of(case).module)
    for name, parameter in network.named_parameters():
        if name.endswith(("beta", "gamma")):  # at zero they would hide every block
            torch.nn.init.constant_(parameter, 0.1)
    return network


def save_weights(case: Case, path: str) -> None:
    save_file({key: value.clone() for key, value in _peer(case).state_dict().items()}, path)


def placed(
    network: torch.nn.Module, images: Any, channels_last: bool, compiled: str
) -> tuple[torch.nn.Module, torch.Tensor]:
    """The network and its NHWC `images`, in this setting. `compiled` is a mode, or empty."""
    devices.prepare()  # for the allocator's setting, which helps PyTorch as well
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    layout = torch.channels_last if channels_last else torch.contiguous_format
    network = network.to(_DEVICE, memory_format=layout)  # type: ignore[call-overload]
    if compiled:
        network.compile(dynamic=False, mode=compiled)
    return network, torch.from_numpy(images).movedim(-1, 1).to(_DEVICE, memory_format=layout)


def _outputs(network: torch.nn.Module, x: torch.Tensor, bfloat16: bool) -> list[torch.Tensor]:
    """The final image, then those of any earlier stages."""
    with torch.autocast(_DEVICE, torch.bfloat16, bfloat16):
        outputs = network(x)
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


def _awaited(result: Any = None) -> Any:
    if ON_GPU:
        torch.cuda.synchronize()
    return result


def inference(network: torch.nn.Module, x: torch.Tensor, bfloat16: bool = False) -> Work:
    # Lets the compiler fold and repack the weights, which is its best setting for inference.
    torch._inductor.config.freezing = True
    network.eval()
    return torch.no_grad()(lambda: _awaited(_outputs(network, x, bfloat16)[0].movedim(1, -1)))


def _training(case: Case, network: torch.nn.Module, x: torch.Tensor) -> Work:
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4, weight_decay=0, fused=True)
    denoising = not network_of(case).contract.demosaics

    def loss(output: torch.Tensor) -> torch.Tensor:
        errors = ((output - x[:, : output.shape[1]]) ** 2).mean((1, 2, 3))
        return (torch.log10(errors + 1e-8) if denoising else errors).mean()

    def steps() -> None:
        for _ in range(case.calls):
            optimiser.zero_grad()
            torch.stack([*map(loss, _outputs(network, x, case.bfloat16))]).sum().backward()
            if denoising:
                torch.nn.utils.clip_grad_norm_(network.parameters(), 0.01)
            optimiser.step()
        _awaited()

    return steps


def work(case: Case, channels_last: bool, compiled: str) -> Work:
    images = case.images(network_of(case).contract.channels)
    network, x = placed(_peer(case), images, channels_last, compiled)
    return _training(case, network, x) if case.training else inference(network, x, case.bfloat16)


def product(side: int, bfloat16: bool) -> Work:
    matrix = torch.randn(side, side, dtype=torch.bfloat16 if bfloat16 else None, device=_DEVICE)

    def multiply() -> None:
        _awaited(matrix @ matrix)

    return multiply

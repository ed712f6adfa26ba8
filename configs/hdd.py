"""One demosaicer for Single-, Quad- and Nona-Bayer (HDD).

    jaxraw train --config hdd
        a small noise-conditioned ESUM on scikit-image's photographs; minutes on a CPU
    jaxraw train --config hdd:per_iso
        that model beside four that each serve one ISO, with the same total training
    jaxraw train --config hdd:clean
        demosaicing without noise
    jaxraw train --config hdd:paper --config.data.path=DOWNLOAD [--config.isos=400]
    jaxraw train --config hdd:pixelshift --config.data.path=DOWNLOAD
        the paper's recipes on the paper's data; for an accelerator

docs/hdd.md has the method and the scores to expect.
"""

from ml_collections import ConfigDict

from jaxraw.experiments.config import common

_EPOCHS, _PATCHES_PER_STEP = 35, 16


def _paper(config: ConfigDict, training_patches: int) -> None:
    epoch = -(-training_patches // _PATCHES_PER_STEP)
    config.update(steps=_EPOCHS * epoch, validate_every=epoch, checkpoint_every=epoch)
    config.update(scenes=_PATCHES_PER_STEP, log_every=100)
    config.update(isos=(3200,), noise_input=False, maskout=0.0)
    config.model.size = "paper"
    config.losses = {"sse": 1.0}
    config.optimiser.update(
        name="adamw", rate=1e-4, final_rate=1e-4, warmup=0.0, betas=(0.9, 0.999), clip=0.0
    )
    config.data.update(required=True, augment=False, stride=48)
    config.evaluation.update(batch_size=64, validation_images=0, whole_images=1000)


def get_config(preset: str = "") -> ConfigDict:
    config = common("hdd", preset, ("per_iso", "clean", "paper", "pixelshift"))
    config.model.name = "esum"
    config.patterns = ("single", "quad", "nona")
    config.isos = (400, 800, 1600, 3200, 6400, 12800)  # 0 is no noise
    config.noise_input = True  # tell the network the noise, if it takes a pattern embedding
    config.maskout = 0.05  # the largest share of pixels hidden in training
    config.losses = {"psnr": 1.0}
    config.steps = 2000
    config.scenes = 2
    config.keep = "best"
    config.optimiser.clip = 1.0
    config.evaluation.whole_images = 4  # at most this many are scored, besides every patch

    config.data.kind = "hdd"  # what data.path holds: hdd or pixelshift
    config.data.subset = "hard"  # HDD's patches: hard, easy or all
    config.data.dng = ""  # a raw file whose colour renders the images; "" for a stand-in
    config.data.augment = True  # flips and quarter turns

    # Where patches are mined from data.photos:
    config.data.white = 0.0  # the white level of linear captures; 0 if they are sRGB pictures
    config.data.block = 1  # average blocks of this many pixels a side first
    config.data.stride = 12  # between candidates for training patches

    if preset == "per_iso":
        config.isos = (400, 800, 1600, 3200)
        config.steps = 4000
        for iso in config.isos:
            config.stages[f"iso{iso:04}"] = {"share": 0.25, "isos": (iso,), "noise_input": False}
        config.stages["shared"] = {"share": 1.0}
    elif preset == "clean":
        config.update(isos=(0,), noise_input=False)
    elif preset == "paper":
        _paper(config, 113_045)
    elif preset == "pixelshift":
        _paper(config, 140_000)
        config.data.kind = "pixelshift"
    return config

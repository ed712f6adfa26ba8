import jax
import numpy as np
import pytest
from skimage import color
from skimage import metrics as skimage_metrics

from jaxraw.camera import isp
from jaxraw.evaluation import metrics, protocols, report, scoring
from jaxraw.evaluation.colour_difference import delta_e
from tests import parity

PLAIN = isp.Colour(np.eye(3), np.eye(3), np.float32(1))


def assert_scores(scores, expected, suffix=""):
    np.testing.assert_allclose(scores["psnr" + suffix], expected[:, 0], atol=1e-3)
    np.testing.assert_allclose(scores["ssim" + suffix], expected[:, 1], atol=2e-5)


def test_mssidd_scores_match_the_authors(shared):
    vector = parity.arrays(shared, "mssidd_protocol")
    raw = protocols.raw2raw(vector["pred"], vector["gt"])
    assert_scores(raw, vector["raw2raw_clipped"])
    assert_scores(raw, vector["raw2raw_published"], "_wrapped")
    rgb = protocols.raw2rgb(*(vector[name] for name in ("pred", "gt", "awb", "ccm")))
    assert_scores(rgb, vector["raw2rgb"])


def test_hdd_scores_match_the_authors(shared):
    vector = parity.arrays(shared, "hdd_protocol")
    scores = protocols.hdd(vector["pred"][None], vector["gt"][None], 13496, PLAIN)
    assert_scores(scores, np.array([[vector["psnr"], vector["ssim"]]]))
    difference = delta_e(vector["srgb_pred"][None] / 255, vector["srgb_gt"][None] / 255)
    assert difference[0] == pytest.approx(vector["delta_e_2000"], abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_metrics_match_scikit_image(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(256, size=(21, 30, 3)).astype(np.float64)
    x[:4] = x[:4, :, :1]  # greys, whose hue is undefined
    y = (x + rng.normal(0, 3 * 4**seed, x.shape)).round().clip(0, 255)
    options = {"data_range": 255, "channel_axis": -1}
    wang = {"gaussian_weights": True, "use_sample_covariance": False}
    expected = {
        metrics.psnr: skimage_metrics.peak_signal_noise_ratio(x, y, data_range=255),
        metrics.uniform_ssim: skimage_metrics.structural_similarity(x, y, **options),
        metrics.gaussian_ssim: skimage_metrics.structural_similarity(x, y, **options, **wang),
    }
    for metric, value in expected.items():
        assert jax.jit(metric, static_argnums=2)(x[None], y[None], 255)[0] == pytest.approx(
            value, abs=2e-5
        )
    difference = color.deltaE_ciede2000(color.rgb2lab(x / 255), color.rgb2lab(y / 255)).mean()
    assert jax.jit(delta_e)(x[None] / 255, y[None] / 255)[0] == pytest.approx(difference, rel=1e-4)


def test_a_perfect_result_scores_finitely():
    scores = protocols.hdd(
        np.zeros((1, 14, 14, 3)), np.zeros((1, 14, 14, 3), np.uint16), 100, PLAIN
    )
    assert scores["psnr"][0] == pytest.approx(10 * np.log10(100**2 * 300))
    assert (scores["ssim"][0], scores["delta_e"][0]) == (1, 0)


@pytest.mark.parametrize("batch_size", [1, 3, 50])
def test_every_image_counts_once_whatever_the_batch_size_and_shapes(batch_size):
    rows = [{"x": np.full((2 + index // 4, 2), index)} for index in range(7)]
    found = scoring.collect(
        lambda batch: {"a": {"psnr": batch["x"].mean((1, 2))}}, rows, batch_size
    )
    assert scoring.summarise(found["a"]) == {"psnr": 3.0, "images": 7}


def test_users_text_stays_text_in_the_report():
    markup = '<script>alert("x")</script>'
    page = report.render(markup, markup, [report.Section(markup, markup, [[markup]] * 2, b"png")])
    assert "<script" not in page
    assert page.count("&lt;script&gt;") == 8

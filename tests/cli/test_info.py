from jaxraw import cli
from tests import raw_samples as made


def test_info_states_each_figure_and_its_source(tmp_path, capsys):
    path = made.write_dng(
        tmp_path / "a.dng",
        made.scene_codes(cfa="quad_bggr"),
        "quad_bggr",
        NoiseProfile=made.doubles(2e-3, 3e-6),
        Orientation=made.shorts(6),
        OpcodeList2=made.opcode_list(made.gain_map((64, 96), [[1, 1.75]])),
    )
    assert cli.main(["info", str(path), "--white-balance", "1.5,2"]) == 0
    lines = {line[:18].strip(): line[19:] for line in capsys.readouterr().out.splitlines()}
    assert (
        lines.items()
        >= {
            "camera": "Acme One",
            "size": "96x64",
            "orientation": "6 (shown turned right)",
            "pattern": "quad_bggr (from the file)",
            "black": "0",
            "white": "4000",
            "noise": "shot 2.000e-03, read 3.000e-06 (from the DNG's NoiseProfile)",
            "white balance": "1.500 1.000 2.000 (given)",
            "gain maps": "1, up to 1.75 times",
        }.items()
    )

"""The compile cache. On model_gpu/, which logs each compilation, kernels compute nothing."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import check
import pytest
from check import EXAMPLES
from test_tuning import SOFTMAX, answer, plant

MLP = [EXAMPLES / "mlp.ir", "--set", "T=8"]
FOLDER = Path("cache/compiled")
NOTHING_DONE = {"lowered": 0, "scheduled": 0, "kernels_compiled": 0, "programs_cached": 1}


@pytest.fixture
def work(gpucg, model_gpu, monkeypatch):
    """Runs a graph, and gives its `work` with the number of the driver's compilations."""
    monkeypatch.setenv("MODEL_GPU_LOG", "driver.log")

    def run(*arguments):
        Path("driver.log").write_text("")
        done = answer(gpucg, "run", *arguments, "--no-check")["work"]
        return done | {"driver": Path("driver.log").read_text().count("compiled")}

    return run


def is_warm(done):
    return done.items() >= (NOTHING_DONE | {"driver": 0}).items() and done["binaries_cached"] > 0


def entries(kind="*"):
    return sorted(FOLDER.glob(f"[0-9a-f]*.{kind}"))


def test_a_warm_run_compiles_nothing_and_launches_the_same(gpucg, work):
    flags = [*MLP, "--arch=sm_80"]
    cold = answer(gpucg, "run", *flags, "--no-check")
    assert cold["work"]["kernels_compiled"] == len(entries("kernel")) == len(entries("binary")) > 1
    assert is_warm(work(*flags))
    warm = answer(gpucg, "run", *flags, "--no-check")
    for key in ["launches", "results", "sizes", "graph"]:
        assert warm[key] == cold[key]
    assert "the program, " in gpucg("run", *flags, "--no-check").stdout


def test_a_kernel_that_moves_registers_has_a_binary_too(work):
    Path("g.ir").write_text("graph g(a: bf16[2048, 2048]) -> (y) { y = linear(a, a) }")
    work("g.ir")
    assert b"setmaxnreg" in entries("kernel")[0].read_bytes()
    assert is_warm(work("g.ir"))


@pytest.mark.parametrize("name", ["mlp", "embedding_bag", "softmax"])
def test_a_cached_program_gives_the_same_bits_and_passes_the_check(gpucg, name):
    flags = ["run", EXAMPLES / f"{name}.ir", "--set", check.EXPECTED[name].sizes[0]]
    gpucg(*flags, "--output=cold")
    warm = answer(gpucg, *flags, "--output=warm")
    assert warm["check"] == "passed"
    assert (warm["work"]["programs_cached"], warm["work"]["kernels_compiled"]) == (1, 0)
    assert Path("warm").read_bytes() == Path("cold").read_bytes()


@pytest.mark.parametrize("flag", ["--arch=sm_80", "--option=deterministic=true", "--set=s=2"])
def test_a_program_depends_on_its_flags(work, flag):
    Path("g.ir").write_text("graph g(x: f32[64], s: float) -> (y) {\n hint s = 1.5\n y = x * s\n}")
    work("g.ir")
    assert work("g.ir", flag)["programs_cached"] == 0
    assert is_warm(work("g.ir", flag))
    assert is_warm(work("g.ir"))


def test_programs_share_the_kernels_that_are_equal(work):
    for text, compiled in [("y = x * 2", 1), ("# Renamed.\nz = x * 2\ny = z", 0), ("y = x * 3", 1)]:
        Path("g.ir").write_text(f"graph g(x: f32[64]) -> (y) {{\n{text}\n}}")
        done = work("g.ir")
        assert (done["programs_cached"], done["kernels_compiled"]) == (0, compiled)
        assert done["driver"] == compiled


def test_another_driver_compiles_again_from_the_cached_ptx(work, monkeypatch):
    work(*SOFTMAX)
    monkeypatch.setenv("MODEL_GPU_OLD", "1")
    assert work(*SOFTMAX).items() >= (NOTHING_DONE | {"driver": 1}).items()


def test_another_build_uses_only_the_drivers_binaries(gpucg, work):
    work(*SOFTMAX)
    code = bytearray(Path(check.GPUCG).read_bytes())
    header = code.index(b"\x03\x00\x00\x00GNU\x00")  # The note of the build's id.
    code[header + 8] ^= 1
    Path("other").write_bytes(code)
    Path("other").chmod(0o755)
    done = answer(gpucg, "run", *SOFTMAX, "--no-check", executable="./other")["work"]
    assert (done["programs_cached"], done["kernels_compiled"], done["binaries_cached"]) == (0, 1, 1)
    gpucg("cache", "pack", "file")
    assert "another build" in gpucg("cache", "unpack", "file", executable="./other").stderr


def test_a_program_follows_its_own_tuned_times_alone(gpucg, work):
    (tuned,) = answer(gpucg, "tune", *SOFTMAX, "--candidates=2", "--no-check")["kernels"]
    first, second = (each["candidate"] for each in tuned["candidates"])
    (kernel,) = answer(gpucg, "cache", *SOFTMAX)["kernels"]

    def tile():
        return answer(gpucg, "run", *SOFTMAX, "--no-check")["launches"][0]["tile"]

    assert tile() == first
    plant(kernel, {first: 5, second: 4})
    assert tile() == second
    plant(kernel | {"kernel": "another"}, {first: 1})
    assert is_warm(work(*SOFTMAX))

    # A kernel that is needed later has the tuned schedule too.
    for path in entries("kernel"):
        path.unlink()
    done = work(*SOFTMAX)
    assert (done["programs_cached"], done["kernels_compiled"], done["driver"]) == (1, 1, 0)

    gpucg("cache", "pack", "file")
    shutil.rmtree("cache")
    assert answer(gpucg, "cache", "unpack", "file")["tuned"] == 2
    assert is_warm(work(*SOFTMAX))
    plant(kernel, {first: 3, second: 4})
    assert tile() == first


@pytest.mark.parametrize(
    "damage",
    [
        lambda data, _: b"",
        lambda data, _: data[: len(data) // 2],
        lambda data, _: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data, _: data[:8] + b"\x09" + data[9:],
        lambda _, neighbour: neighbour,
    ],
    ids=["empty", "cut", "flipped", "later version", "swapped"],
)
def test_damage_is_a_miss_and_is_mended(work, damage):
    cold = work(*SOFTMAX)
    files = [*entries(), FOLDER / ".total"]
    contents = [path.read_bytes() for path in files]
    for i, path in enumerate(files):
        path.write_bytes(damage(contents[i], contents[i - 1]))
    assert work(*SOFTMAX) == cold
    assert is_warm(work(*SOFTMAX))


def test_a_cache_that_cannot_be_written_is_a_warning(gpucg):
    Path("cache").write_text("in the way")
    done = gpucg("run", *SOFTMAX)
    assert done.stderr.count("warning: nothing is cached: cannot make the folder") == 1
    assert "passed" in done.stdout


def test_the_size_is_bounded_and_0_turns_it_off(gpucg, work, monkeypatch):
    monkeypatch.setenv("GPUCG_CACHE_SIZE", "0")
    assert work(*SOFTMAX)["driver"] == 1
    assert not Path("cache").exists()
    monkeypatch.setenv("GPUCG_CACHE_SIZE", "much")
    assert "such as 500M" in gpucg("run", *SOFTMAX, status=2).stderr

    monkeypatch.setenv("GPUCG_CACHE_SIZE", "64k")
    for factor in range(2, 10):
        Path("g.ir").write_text(f"graph g(x: f32[64]) -> (y) {{ y = x * {factor} }}")
        work("g.ir")
        assert sum(path.stat().st_size for path in entries()) <= 64 << 10
    assert len(entries("program")) < 8
    assert is_warm(work("g.ir"))


def test_processes_may_fill_and_clear_it_at_once(gpucg, monkeypatch):
    monkeypatch.setenv("GPUCG_CACHE_SIZE", "48K")
    runs = [["run", EXAMPLES / "softmax.ir", f"--set=R=3,C={5 + i % 3}"] for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        commands = [*runs[:4], ["cache", "clear"], *runs[4:]]
        assert [done.stderr for done in pool.map(lambda c: gpucg(*c), commands)] == [""] * 9
    assert 0 < answer(gpucg, "cache")["compiled"]["bytes"] <= 48 << 10


def test_show_pack_clear_and_unpack(gpucg, work, monkeypatch):
    work(*SOFTMAX)
    assert "1 program, 1 kernel and 1 binary" in gpucg("cache").stdout
    (FOLDER / ("0" * 40 + ".kernel")).write_text("damaged")
    (FOLDER / "notes.txt").write_text("someone's")
    assert "left out 1 damaged entry" in gpucg("cache", "pack", "file").stderr
    assert answer(gpucg, "cache", "clear", "--compiled")["compiled"]["removed"] == 4
    assert sorted(os.listdir(FOLDER)) == [".lock", "notes.txt"]

    monkeypatch.setenv("GPUCG_CACHE_DIR", "elsewhere")
    whole = Path("file").read_bytes()
    for bad in [b"", b"text", whole[:-1], whole + b"\0", whole[:-1] + bytes([whole[-1] ^ 1])]:
        Path("bad").write_bytes(bad)
        assert "packed cache" in gpucg("cache", "unpack", "bad", status=2).stderr
    assert not Path("elsewhere").exists()
    done = gpucg("cache", "unpack", "file", "--json")
    assert (json.loads(done.stdout)["compiled"], done.stderr) == (3, "")
    assert is_warm(work(*SOFTMAX))

"""The C++ wrapper in its three forms, and the installed package with its examples."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch
from check import EXAMPLES, random_inputs
from expected import EXPECTED
from safetensors.torch import load_file, save_file
from serving import BUILD, HEADERS, SERVE, assert_same_bits, built_with, command, serve
from support import IS_FULL, ROOT

CC, CXX = built_with("CMAKE_C_COMPILER"), built_with("CMAKE_CXX_COMPILER")
STRICT = ["-Wall", "-Wextra", "-Werror"]
RUNTIME = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lgpucg_runtime"]

pytestmark = pytest.mark.skipif(
    "sanitize" in built_with("CMAKE_CXX_FLAGS"), reason="a user's program has no sanitizer"
)

THROUGH_FX = r"""
import re, sys, gpucg
from safetensors.torch import load_file, save_file
text, inputs = open(sys.argv[1]).read(), load_file("in")
names = re.search(r"-> \((.*?)\)", text)[1].split(", ")
function = gpucg.compile(text, {"arch": sys.argv[2], "wrapper": "fx"})
# Copies are aligned, and so take the same variants.
results = function(*(inputs[name].clone() for name in re.findall(r"(\w+): \w+\[", text)))
save_file({name: result.contiguous() for name, result in zip(names, results)}, "fx")
"""

# Its names are keywords and macros of C++, and it has every kind of step.
STEPS = """\
graph more(i: int, x: bf16[8]) -> (go) { go = amax(x) < 100 }
graph twice(i: int, x: bf16[8]) -> (j, y) {
  j = i + 1
  y = flip(x, [0]) * 2
}
graph steps(class: bf16[8], errno: f32[NULL], big: f32[300000],
            new: int, host: float) -> (n, y, z) {
  assume NULL <= 8 and new > -3
  n, y = while_loop(more, twice, [0, class], [])
  z[i < NULL] = errno[i // max(new, 1)] * sqrt(host) + big[299999 - i]
  update errno = errno + 1
}
"""


def serve_with(entry, *linked):
    """The C example, with a wrapper in place of the file that it is given."""
    Path("shim.c").write_text(
        "#include <gpucg/runtime.h>\n"
        f"gpucg_status {entry}(DLDevice, gpucg_model**);\n"
        "gpucg_status shim(const char* path, DLDevice device, gpucg_model** model) {\n"
        f"  return {entry}(device, model);\n"
        "}\n"
    )
    flags = [f"-I{HEADERS}", "-Dgpucg_load=shim", "-o", "wrapped", "-Wl,-rpath,$ORIGIN/b"]
    command(CC, *flags, SERVE, "shim.c", *linked, "-lstdc++")
    return Path("wrapped").resolve()


def wrapper_for(gpucg, *flags):
    made = json.loads(gpucg("compile", *flags, "--emit", "cpp", "-o", "w.cpp", "--json").stdout)
    command(CXX, "-std=c++17", *STRICT, "-fPIC", f"-I{HEADERS}", "-I.", "-c", "w.cpp")
    return serve_with(made["entry"], "w.o", *RUNTIME)


@pytest.fixture
def steps(gpucg):
    """Compiles it, and gives its inputs and what the simulator makes of them."""
    Path("steps.ir").write_text(STEPS)
    save_file({"big": torch.arange(300000.0)}, "big")
    tensors = {"class": torch.arange(8).bfloat16(), "errno": torch.randn(7)}
    save_file(tensors, "in")
    gpucg("compile", "steps.ir", "--weights", "big", "-o", "f")
    gpucg("run", "f", "--input", "in", "--set", "new=3,host=2.5", "--output", "out")
    wanted = load_file("out")
    del wanted["errno"]
    assert wanted["n"] == 4
    return tensors | {"new": 3, "host": 2.5}, wanted


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"] if IS_FULL else ["sm_80"])
@pytest.mark.parametrize("name", EXPECTED if IS_FULL else ["integers", "rope"])
def test_every_host_gives_the_same_bits(gpucg, name, arch):
    graph, sizes = EXAMPLES / f"{name}.ir", EXPECTED[name].sizes[0]
    inputs = random_inputs(graph.read_text(), sizes)
    save_file(inputs, "in")
    flags = [graph, "--arch", arch]
    gpucg("run", *flags, "--keep-hints", "--input", "in", "--output", "out", "--no-check")
    gpucg("compile", *flags, "-o", "f")
    for program in (BUILD / "bin/serve", wrapper_for(gpucg, *flags)):
        assert_same_bits(serve(program, "f", inputs, arch), load_file("out"))
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    command(sys.executable, "-c", THROUGH_FX, graph, arch, env=environment)
    assert_same_bits(load_file("fx"), load_file("out"))


def test_the_wrapper_has_every_step_and_guard(gpucg, steps):
    inputs, wanted = steps
    program = wrapper_for(gpucg, "f")
    assert Path("w.cpp.data").stat().st_size > 4 * 300000
    for step in ("require", "multiplier", "compute", "allocate", "move", "fetch", "next", "launch"):
        assert f"host.{step}(" in Path("w.cpp").read_text()
    assert_same_bits(serve(program, "f", inputs), wanted)
    with pytest.raises(AssertionError, match=r"new > -3.* \(NULL = 7, new = -3\)"):
        serve(program, "f", inputs | {"new": -3})
    environment = os.environ | {"LD_LIBRARY_PATH": str(BUILD / "idle_gpu")}
    with pytest.raises(AssertionError, match=r"its steps are in a C\+\+ wrapper"):
        command(BUILD / "bin/serve", "w.cpp.data", env=environment)


def test_a_wrapper_holds_binary_kernels(gpucg):
    flags = ["compile", EXAMPLES / "max_pool.ir", "--arch", "gfx942", "-o"]
    gpucg(*flags, "f")
    gpucg(*flags, "w.cpp", "--emit", "cpp")
    command(CXX, "-std=c++17", *STRICT, f"-I{HEADERS}", "-c", "w.cpp")
    contents = Path("f").read_bytes()
    start = contents.index(b"\x7fELF")
    length = int.from_bytes(contents[start - 4 : start], "little")
    assert contents[start : start + length] in Path("w.o").read_bytes()


def exported_by(library):
    return {
        line.split()[-1] for line in command("nm", "-DC", "--defined-only", library).splitlines()
    }


@pytest.mark.skipif(not IS_FULL, reason="it compiles the whole runtime")
def test_a_shared_library_needs_no_gpucg(gpucg, steps, monkeypatch):
    monkeypatch.setenv("CXX", CXX)
    monkeypatch.setenv("CXXFLAGS", "-O0")
    gpucg("compile", "f", "--emit", "so", "-o", "libsteps.so")
    assert {name for name in exported_by("libsteps.so") if "gpucg_" not in name} == {"steps_load"}
    program = serve_with("steps_load", Path("libsteps.so").resolve())
    assert_same_bits(serve(program, "f", steps[0]), steps[1])


def test_a_missing_cpp_compiler_is_named(gpucg, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    done = gpucg("compile", EXAMPLES / "max_pool.ir", "--emit", "so", "-o", "l.so", status=2)
    assert re.search(r"needs a C\+\+20 compiler.*no-such-compiler", done.stderr, re.DOTALL)
    assert not Path("l.so").exists()


def build_project(source, folder, *definitions):
    cmake = built_with("CMAKE_COMMAND")
    tools = [f"-DCMAKE_C_COMPILER={CC}", f"-DCMAKE_CXX_COMPILER={CXX}"]
    generator = ["-G", built_with("CMAKE_GENERATOR")]
    generator.append(f"-DCMAKE_MAKE_PROGRAM={built_with('CMAKE_MAKE_PROGRAM')}")
    command(cmake, "-S", source, "-B", folder, *generator, *tools, *definitions)
    command(cmake, "--build", folder)


def test_a_standalone_folder_has_all_that_it_needs(gpucg, steps):
    gpucg("compile", "f", "--standalone", "-o", "project")
    for path in (ROOT / "runtime").rglob("*"):
        if path.suffix in (".h", ".cpp"):
            copy = Path("project/gpucg") / path.relative_to(ROOT)
            assert copy.read_bytes() == path.read_bytes()
            assert (
                path.suffix == ".h" or str(copy)[8:] in Path("project/CMakeLists.txt").read_text()
            )
    if IS_FULL:
        Path("project").rename("moved")
        build_project("moved", "b", "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_CXX_FLAGS_DEBUG=")
        program = serve_with("steps_load", Path("b/libsteps.so").resolve())
        assert_same_bits(serve(program, "f", steps[0]), steps[1])


def test_the_examples_build_against_the_installed_package(gpucg, monkeypatch):
    command(built_with("CMAKE_COMMAND"), "--install", BUILD, "--prefix", Path("first").resolve())
    prefix = Path("first").rename("moved").resolve()
    for name in ("serve", "build_graph"):
        build_project(EXAMPLES / name, name, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert "graph classifier(" in command("build_graph/build_graph", "f")

    x = torch.randn(3, 64)
    wanted = (x @ torch.arange(640.0).sin().reshape(10, 64).t() / 8).softmax(-1)
    torch.testing.assert_close(serve("serve/serve", "f", {"x": x})["odds"], wanted)

    (description,) = prefix.rglob("gpucg.pc")
    monkeypatch.setenv("PKG_CONFIG_PATH", str(description.parent))
    flags = command("pkg-config", "--cflags", "--libs", "--static", "gpucg").split()
    for shared in prefix.rglob("libgpucg_runtime.so*"):
        shared.unlink()
    command(CC, "-std=c99", "-pedantic", *STRICT, SERVE, *flags, "-o", "static")
    torch.testing.assert_close(serve("./static", "f", {"x": x})["odds"], wanted)


def test_the_runtime_is_small_and_keeps_to_itself(tmp_path):
    library = BUILD / "lib/libgpucg_runtime.so"
    declared = re.findall(r"\b(gpucg_\w+)\(", "".join(p.read_text() for p in HEADERS.rglob("*.h")))
    assert exported_by(library) == set(declared)
    needed = re.findall(r"NEEDED.*\[(.+?)\.so", command("readelf", "-d", library))
    system = r"libc|libm|libdl|libpthread|libgcc_s|libstdc\+\+|ld-linux.*"
    assert needed
    assert all(re.fullmatch(system, name) for name in needed), needed
    if built_with("CMAKE_BUILD_TYPE") == "Release":
        command("strip", shutil.copy(library, tmp_path))
        assert (tmp_path / library.name).stat().st_size < 300_000


def test_the_compiler_library_hides_llvm():
    symbols = command("nm", "-D", "--defined-only", BUILD / "lib/libgpucg_compiler.so").splitlines()
    assert symbols
    assert [symbol for symbol in symbols if "5gpucg8compiler" not in symbol] == []

"""The extension module, whose sources are in ../native."""

from typing import Any, ClassVar, Literal, final

version: str

@final
class Options:
    """Immutable. An unknown mode, name or value raises `BadInput`, and lists the known ones."""

    def __new__(cls, mode: str | None = None, /, **options: object) -> Options: ...
    def replace(self, **options: object) -> Options: ...
    @property
    def arch(self) -> str: ...
    @property
    def fallback(self) -> bool: ...
    @property
    def fallback_random(self) -> bool: ...
    @property
    def wrapper(self) -> Literal["executor", "fx"]: ...
    @property
    def cuda_graphs(self) -> bool: ...
    @property
    def max_autotune(self) -> bool: ...
    @property
    def deterministic(self) -> bool: ...
    @property
    def dump(self) -> str: ...

@final
class Program:
    """A graph compiled for one device. Its kernels are generated when a call first needs them."""

    _boxed_call: ClassVar[bool]
    __name__: str
    def __new__(cls, text: str, options: Options, framework: object) -> Program: ...
    def __call__(self, arguments: list[Any], /) -> list[Any]:
        """Takes the inputs in the graph's order, empties the list, and gives the results."""
    @property
    def options(self) -> Options: ...
    @property
    def device(self) -> str: ...
    @property
    def updated(self) -> tuple[int, ...]:
        """The places of the arguments that a call writes."""
    @property
    def waits(self) -> bool:
        """Whether a call may wait for a value from the device."""
    def stage(self, name: str, /) -> str:
        """What `gpucg dump --stage` prints."""
    def check(self) -> None:
        """Raises a check that has failed on the device, without waiting."""

def probe(text: str, options: Options, /) -> None:
    """Parses and lowers a graph, and no more."""

def operators() -> dict[str, tuple[dict[str, str | None], bool]]:
    """For each name: its parameters, with their defaults as text, and whether it is elementwise."""

def synchronize() -> None: ...

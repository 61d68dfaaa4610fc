"""Files that the base has made afresh, while the head keeps them from before an edit.

They are what `setup` writes, Julia's manifests, and Meson's subprojects. No build renews them.
"""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from phasewatch_runner.against import scripts
from phasewatch_runner.against.loaded import Loaded, is_written, since
from phasewatch_runner.against.manifests import MANIFEST, OF_DOCS, text_of
from phasewatch_runner.against.trees import Trees, modified_ns
from phasewatch_runner.capture.witness import is_compiled

_JULIA_PROJECT = re.compile(rf"^(?!{OF_DOCS}|(.*/)?test/)(.*/)?(Julia)?Project\.toml$")
_JULIA_MANIFEST = re.compile(r"(^|/)(Julia)?Manifest(-v[\d.]+)?\.toml$")
_WRAP = re.compile(r"(^|/)subprojects/[^/]+\.wrap$")


def stale_products(trees: Trees, base: Loaded, head: Loaded) -> Iterator[tuple[Path, Path]]:
    """Each such file or folder, with the edited file that it is made from."""
    for recipe, products, shown in _recipes(trees, base, head):
        kept = [place for place in products if (head.root / place).exists()]
        # If any is later, they have been made again.
        before = range(modified_ns(head.root / recipe))
        if kept and all(is_written(head.root / place, before) for place in kept):
            yield shown or kept[0], recipe


def _recipes(
    trees: Trees, base: Loaded, head: Loaded
) -> Iterator[tuple[Path, list[Path], Path | None]]:
    """Each edited file, what the base has made from its own version, and any folder of all that."""
    in_this_job = since(base.set_up.start)

    def made(places: list[Path], when: range = in_this_job) -> list[Path]:
        return [place for place in places if is_written(base.root / place, when)]

    for place in trees.matching(_JULIA_PROJECT):
        if _julia_pins(base.root / place) != _julia_pins(head.root / place):
            yield place, made(trees.matching(_JULIA_MANIFEST)), None
    for place in trees.matching(_WRAP):
        if trees.is_edited(base.root, head.root, place):
            given = re.search(r"(?m)^directory *= *(\S+)", text_of(head.root / place))
            folder = place.parent / (given[1] if given else place.stem)
            yield place, made([p for p in trees.places if folder in p.parents]), folder
    for path in scripts.paths_in(re.sub(r"\bmake\b", "Makefile", base.setup_command)):
        named = [place for place in trees.namesakes(path) if scripts.could_lead_to(path, place)]
        for place in [path] if path in named else named:
            is_edit = not made([place]) and trees.is_edited(base.root, head.root, place)
            is_recipe = is_edit and not MANIFEST.search(str(place))
            if is_recipe and _instructions(base.root / place) != _instructions(head.root / place):
                # `stale_builds` knows better what a binary is made from.
                products = (p for p in made(trees.places, base.set_up) if p.suffix != ".log")
                yield place, [p for p in products if not is_compiled(base.root / p)], None


def _instructions(file: Path) -> list[str]:
    """Its words without comments. In C, `#define` is none."""
    return re.sub(r"(?<!\S)# .*", "", text_of(file)).split()


def _julia_pins(project: Path) -> list[object]:
    with suppress(tomllib.TOMLDecodeError):
        return list(map(tomllib.loads(text_of(project)).get, ("compat", "sources")))
    return []

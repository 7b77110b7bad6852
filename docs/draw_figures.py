"""Redraws the manual's pictures by running its examples: `python docs/draw_figures.py [PAGE.md ...]`.

If a page shows `images/NAME.png` and its examples write `NAME.png`, that file replaces the picture. With no pages
named, every page that has such a picture is run.
"""

import contextlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

from examples import BLOCK, PAGES, run_page

PICTURE = re.compile(r"!\[[^\]]*\]\(([^)\s]*images/[^)\s]+\.png)\)")


def drawn_pictures(page: Path) -> list[Path]:
    """The pictures that a page shows, and that its examples name."""
    text = page.read_text(encoding="utf-8")
    names = {name for _, body, _ in BLOCK.findall(text) for name in re.findall(r"[\w-]+\.png", body)}
    shown = ((page.parent / link).resolve() for link in PICTURE.findall(text))
    return [picture for picture in shown if picture.name in names]


def redraw(page: Path) -> list[Path]:
    """Replace the pictures that a page's examples draw, and return them."""
    pictures = drawn_pictures(page)
    if not pictures:
        return []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run_page(page)
        return [shutil.copyfile(picture.name, picture) for picture in pictures if Path(picture.name).exists()]


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        for picture in redraw(page):
            print(f"{page.name} drew {picture.name}")

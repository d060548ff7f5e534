"""Follow the how-to pages and draw their results in images/: python -m docs.make_pictures [PAGE ...]"""

import contextlib
import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

import magmapper as mm
from tests.docs.following import follow_page

IMAGES = Path(__file__).absolute().with_name("images")


def accelerator_magnet(left: Axes, right: Axes) -> None:
    field_map = mm.load_map("dipole.h5")
    beam = mm.track(field_map, 560, radius_mm=12, order=5)
    field_map.plot(left, quantity="y", across="y")
    beam.curves()[1].plot(right)


def mri_magnet(left: Axes, right: Axes) -> None:
    for axes, name, title in ((left, "map.h5", "Before"), (right, "final-map.h5", "Shimmed")):
        mm.load_map(name).plot(axes, quantity="deviation_ppm", across="y")
        axes.set_title(f"{title}, at {axes.get_title()}")


def coils(left: Axes, right: Axes) -> None:
    for axes, name, title in ((left, "map.h5", "Step 3"), (right, "nulled.h5", "Step 5")):
        mm.load_map(name).plot(axes, across="y")
        axes.set_title(f"{title}, at {axes.get_title()}")


def table(left: Axes, right: Axes) -> None:
    field_map = mm.load_map("bore.h5")
    field_map.plot(left, across="y")
    field_map.plot(right, quantity="uncertainty", across="y")


PAGES = {draw.__name__.replace("_", "-"): draw for draw in (accelerator_magnet, mri_magnet, coils, table)}


def save(page: str) -> None:
    """In the folder where the page ends. A palette makes the file a third of the size."""
    figure = Figure(figsize=(8.4, 3.4), layout="constrained")
    PAGES[page](*figure.subplots(1, 2, gridspec_kw={"wspace": 0.06}))
    figure.savefig(drawn := io.BytesIO(), dpi=90)
    Image.open(drawn).convert("RGB").quantize(256).save(IMAGES / f"{page}.png", optimize=True)


if __name__ == "__main__":
    for page in sys.argv[1:] or PAGES:
        with TemporaryDirectory() as folder, contextlib.chdir(folder):
            follow_page(f"{page}.md")
            save(page)

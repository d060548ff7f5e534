"""Pictures to build shim trays from: one for each ring of slots."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure

from magmapper.analysis.slot_result import SlotShim, ring_axis
from magmapper.physics.arrays import AXES, Indices, chunks, unit_vectors
from magmapper.report import figures

RINGS_CAPTION = (
    "An arrow points to a piece's north pole; ⊙ is north towards you, and ⊗ away. Blue is as the slot's own "
    "moment, or turned; orange is reversed. Pale pieces stay as they are. "
    "A red edge marks one to take out or change."
)
_PER_FIGURE, _MOST_RINGS = 2, 60


def rings_figures(shim: SlotShim) -> list[Figure]:
    """Each is seen from the positive end of the rings' axis. Slots that make no rings are drawn in slabs."""
    axis = ring_axis(shim.positions_mm)
    heights = shim.positions_mm[:, axis].round(1) + 0.0
    levels = np.unique(heights)
    if len(levels) > _MOST_RINGS:
        levels = np.linspace(levels[0], levels[-1], _MOST_RINGS // 4)
    nearest = np.abs(heights[:, None] - levels).argmin(axis=1)
    rings = [
        own for level in np.unique(nearest) if shim.is_changed[own := np.flatnonzero(nearest == level)].any()
    ]
    drawn = []
    for part in chunks(len(rings), _PER_FIGURE):
        figure, (row,) = figures.panels(1, _PER_FIGURE, simulated=shim.simulated, height_in=4.0)
        for axes in row[len(rings[part]) :]:
            axes.remove()
        for axes, ring in zip(row, rings[part], strict=False):
            span = " to ".join(
                dict.fromkeys(f"{own:g}" for own in (heights[ring].min(), heights[ring].max()))
            )
            shared = [
                f"{key} {own[ring[0]]}"
                for key, own in shim.slots.labels.items()
                if len({own[slot] for slot in ring.tolist()}) == 1
            ]
            title = ", ".join([*shared, f"{AXES[axis]} = {span} mm, seen from +{AXES[axis]}"])
            axes.set_title(title, size=10, y=1, parse_math=False)
            _draw_ring(axes, shim, ring, axis)
        drawn.append(figure)
    return drawn


def _draw_ring(axes: Axes, shim: SlotShim, ring: Indices, axis: int) -> None:
    from scipy.spatial import KDTree

    across = [(axis + 1) % 3, (axis + 2) % 3]
    everywhere, places = shim.positions_mm[:, across], shim.positions_mm[ring][:, across]
    middle, reach = (
        (everywhere.min(axis=0) + everywhere.max(axis=0)) / 2,
        max(np.ptp(everywhere, axis=0).max() / 2, 1.0),
    )
    size = np.clip(0.92 * KDTree(places).query(places, 2)[0][:, 1].min(), reach / 40, reach / 5)
    states, is_changed = {key: own[ring] for key, own in shim.states().items()}, shim.is_changed[ring]
    pales = np.where(is_changed, "", "40")
    colours = [
        (figures.BLUE if own > 0 else figures.ORANGE) + pale if own else "white"
        for own, pale in zip(states["state"], pales, strict=True)
    ]
    is_taken_out = is_changed & shim.present_Am2[ring].any(axis=1)
    edges = {
        "edgecolors": np.where(is_taken_out, figures.RED, figures.GREY),
        "linewidths": np.where(is_taken_out, 2.0, 0.5),
    }
    axes.add_collection(
        EllipseCollection(
            size,
            size,
            0,
            units="xy",
            offsets=places,
            offset_transform=axes.transData,
            facecolors=colours,
            **edges,
        )
    )
    ways = unit_vectors(shim.moments_Am2[ring])
    is_flat = np.linalg.norm(ways[:, across], axis=1) > 0.3
    if is_flat.any():
        arrows = 0.85 * size * unit_vectors(ways[is_flat][:, across])
        axes.quiver(
            *places[is_flat].T,
            *arrows.T,
            units="xy",
            angles="xy",
            scale=1,
            width=size / 9,
            headlength=3.5,
            headaxislength=3.2,
            headwidth=3.5,
            pivot="middle",
        )
    varying = [own for own in shim.slots.labels.values() if len({own[slot] for slot in ring}) > 1]
    has_sizes = len(np.unique(np.abs(shim.states()["state"][shim.moments_Am2.any(axis=1)]))) > 1
    for index, (slot, place) in enumerate(zip(ring, places, strict=True)):
        outwards, state = (
            unit_vectors((place - middle)[None])[0] * (size / 2 + 0.07 * reach),
            states["state"][index],
        )
        texts = [(place + outwards, varying[0][slot] if varying else str(slot + 1), 6)]
        if state and not is_flat[index]:
            texts.append((place, "⊙" if ways[index, axis] > 0 else "⊗", 9))
        if state:
            notes = [f"×{abs(state):g}"] * has_sizes + (
                [f"{states['turn_deg'][index]:g}°"] if shim.turn else []
            )
            texts.append((place - 1.2 * outwards, "\n".join(notes), 5))
        for (x, y), text, points in texts:
            if text:
                axes.text(x, y, text, size=points, ha="center", va="center", parse_math=False)
    bounds = middle + np.array([[-1], [1]]) * (1.17 * reach + size / 2)
    figures.frame_space(axes, AXES[across[0]], AXES[across[1]], bounds)

"""Found dipoles, in and around the volume of their map."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QPointF

from magmapper.analysis.dipoles import Dipole
from magmapper.gui.theme import theme
from magmapper.gui.widgets.turntable import Key, Scene, Turntable, outline
from magmapper.physics.arrays import Array
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.units import size_text


class DipoleView(Turntable):
    def __init__(self, dipoles: Sequence[Dipole], volume: Volume) -> None:
        super().__init__("The dipoles")
        self._dipoles, self._volume = dipoles, volume
        halves = (volume.half_size_mm.max() / 4 * one.moment_Am2 / one.size_Am2 for one in dipoles)
        self.arrows_mm = [
            one.position_mm + np.outer((-1, 1), half) for one, half in zip(dipoles, halves, strict=True)
        ]

    def extent_mm(self) -> Array:
        return np.concatenate([*outline(self._volume), *self.arrows_mm])

    def draw(self, scene: Scene) -> Key:
        colours, key = theme().colours, Key()
        scene.stroke(outline(self._volume), colours.faint)
        for number, (dipole, arrow) in enumerate(zip(self._dipoles, self.arrows_mm, strict=True)):
            colour = colours.series[number % len(colours.series)]
            nearest = np.clip(dipole.position_mm, *self._volume.bounds_mm)
            scene.stroke([np.array([dipole.position_mm, nearest])], colours.faint, 150)
            scene.dot(dipole.position_mm[None], colour, 9)
            scene.stroke([arrow], colour, width_px=2)
            scene.head(arrow)
            scene.painter.drawText(
                QPointF(*scene.pixels(dipole.position_mm) + np.array([12, 4])), str(number + 1)
            )
            key.append(("●", colour, f"{number + 1}: {size_text(dipole.size_Am2)} A·m²"))
        return [*key, ("□", colours.faint, "the map")]

"""A map in three dimensions: its volume, its points, the three slices and field lines."""

from itertools import pairwise, product

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage, QPainter, QTransform

from magmapper.gui.theme import theme
from magmapper.gui.widgets.plots import coloured
from magmapper.gui.widgets.slice_picture import Picture
from magmapper.gui.widgets.turntable import Key, Scene, Turntable, dot_size_px, outline
from magmapper.physics.arrays import AXES, Array

SLICE_OPACITY = 0.85


class VolumeView(Turntable):
    def __init__(self) -> None:
        super().__init__("The map in three dimensions")
        self.picture: Picture | None = None
        self.lines: list[Array] = []
        self._images: list[QImage] = []
        theme().recoloured.connect(self._recolour)

    def _recolour(self) -> None:
        self.show_picture(self.picture)

    def show_picture(self, picture: Picture | None) -> None:
        self.picture, self._images = picture, []
        if picture:
            half_mm = picture.wish.field_map.volume.half_size_mm
            self.stretch = np.ones(3) if picture.wish.look.to_scale else half_mm.max() / half_mm
            for sheet in picture.sheets:
                colours = np.ascontiguousarray(coloured(sheet.values, picture.scale))
                height, width = sheet.values.shape
                self._images.append(QImage(colours.data, width, height, QImage.Format.Format_RGBA8888).copy())
        self.update()

    def extent_mm(self) -> Array | None:
        return np.concatenate(outline(self.picture.wish.field_map.volume)) if self.picture else None

    def draw(self, scene: Scene) -> Key:
        assert self.picture is not None
        colours, wish, key = theme().colours, self.picture.wish, Key()
        scene.stroke(outline(wish.field_map.volume), colours.faint)
        self._draw_slices(scene, self.picture)
        if wish.look.arrows and self.lines:
            scene.stroke(self.lines, colours.series[1])
            for line in (one for one in self.lines if len(one) > 2):
                scene.head(line[len(line) // 2 - 1 :][:2])
            key.append(("—", colours.series[1], "field lines"))
        if wish.look.points:
            points_mm = wish.field_map.readings.positions_mm
            scene.dot(points_mm, colours.muted, dot_size_px(len(points_mm)) - 1)
            key.append(("●", colours.muted, "measured"))
        stretched = "" if wish.look.to_scale else ", not to scale"
        key.append(("", colours.muted, f"{wish.field_map.volume.describe()}{stretched}"))
        return key

    def _draw_slices(self, scene: Scene, picture: Picture) -> None:
        """The planes cut each other into twelve quarters, which are painted from back to front."""
        quarters, nearer = [], np.sign(self.directions()[:, 2])
        for sheet, image in zip(picture.sheets, self._images, strict=True):
            points, axes = sheet.plane.points_mm, [AXES.index(sheet.plane.across), AXES.index(sheet.plane.up)]
            corner, across, up = scene.pixels(points[[0, 0, -1], [0, -1, 0]])
            side = image.width()
            transform = QTransform(*(across - corner) / side, *(up - corner) / side, *corner)
            low, high = points[0, 0, axes], points[-1, -1, axes]
            cut = side * np.clip((picture.wish.point_mm[axes] - low) / (high - low), 0, 1)
            halves = [enumerate(pairwise([0, at, side])) for at in cut]
            for (column, (left, right)), (line, (bottom, top)) in product(*halves):
                depth = nearer[axes] @ (np.array([column, line]) - 0.5)
                quarters.append((depth, transform, image, QRectF(left, bottom, right - left, top - bottom)))
        painter = scene.painter
        painter.save()
        painter.setOpacity(SLICE_OPACITY)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)  # or seams show between the quarters
        for _, transform, image, part in sorted(quarters, key=lambda quarter: quarter[0]):
            if not part.isEmpty():
                painter.setTransform(transform)
                painter.drawImage(part, image, part)
        painter.restore()

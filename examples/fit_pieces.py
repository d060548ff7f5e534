"""Put shim pieces into the simulated magnet of rig.yaml, as a person would.

They are those of second.csv if it exists. Otherwise they are those of placement.csv, and the one nearest to
the centre goes in backwards. Each is 1 % off in strength and 1° in direction.
"""

import re
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

is_first, rng = not Path("second.csv").exists(), np.random.default_rng(0)
rows = np.loadtxt("placement.csv" if is_first else "second.csv", delimiter=",", skiprows=1, usecols=range(6))
places, is_filled = rows[:, :3], rows[:, 3:].any(axis=1)
moments = Rotation.from_rotvec(rng.normal(0, 1, places.shape), degrees=True).apply(rows[:, 3:])
moments *= rng.normal(1, 0.01, (len(rows), 1))
if is_first:
    moments[np.where(is_filled, np.linalg.norm(places, axis=1).round(3), np.inf).argmin()] *= -1

pieces = "".join(
    f"\n    - {{at_mm: {place.tolist()}, moment_Am2: {moment.round(8).tolist()}}}  # shim"
    for place, moment in zip(places[is_filled], moments[is_filled], strict=True)
)
rig = Path("rig.yaml")
bare = re.sub(r"\n.*# shim", "", rig.read_text("utf-8"))
rig.write_text(re.sub(r"(?m)^  magnets:.*", rf"\g<0>{pieces}", bare, count=1), "utf-8")

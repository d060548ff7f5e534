"""Put the pieces of placement.csv into the simulated magnet of rig.yaml, as a person would.

Each is 1 % off in strength and 1° in direction, and the one nearest to the centre goes in backwards.
"""

import re
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

rng = np.random.default_rng(0)
rows = np.loadtxt("placement.csv", delimiter=",", skiprows=1, usecols=range(6))
places, moments = np.hsplit(rows[rows[:, 3:].any(axis=1)], 2)
moments = Rotation.from_rotvec(rng.normal(0, 1, moments.shape), degrees=True).apply(moments)
moments *= rng.normal(1, 0.01, (len(moments), 1))
moments[np.linalg.norm(places, axis=1).round(3).argmin()] *= -1

pieces = "".join(
    f"\n    - {{at_mm: {place.tolist()}, moment_Am2: {moment.round(8).tolist()}}}"
    for place, moment in zip(places, moments, strict=True)
)
rig = Path("rig.yaml")
rig.write_text(re.sub(r"(?m)^  magnets:.*", rf"\g<0>{pieces}", rig.read_text("utf-8"), count=1), "utf-8")

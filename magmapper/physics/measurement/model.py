"""The measurement model: what an instrument reads in a field. Every fit, map and design uses this one.

Each number that is logged is a scalar row, in one of four channels: the probe's three axes, and |B|.

    place   = r + shift + R dᵢ + v τᵢ
    s       = uᵢ · B(place),    uᵢ = R mᵢ
    reading = (1 + growth) s + cubicᵢ s³ + Σⱼₖ qᵢⱼₖ bⱼ bₖ + R eᵢ · added + offsetᵢ

The carriage is at r, turned by R, and moves at v. Element i lies at dᵢ in the probe's frame and is read τᵢ
after the time stamp. mᵢ is row i of the probe's matrix, which is the unit vector eᵢ if the probe is ideal.
b is the field in the probe's frame. A reading of |B| is the same row, with d = 0 and with u and R e along the
field.

An `Instrument` gives each reading these parts: `shift` (mm), `elements` (d, mm), `matrix` (m − e), `products`
(q, µT⁻¹), `cubic` (µT⁻²), `ambient` (growth, then the added field in µT) and `offset` (µT, by channel). The
shift and the added field are in the experiment's frame, the rest in the probe's. Growth and added field must
be small.
"""

from collections.abc import Callable

import numpy as np

from magmapper.physics.arrays import Array, Indices, unit_vectors
from magmapper.physics.measurement.instrument import PART_SIZES, Instrument
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.readings import Readings

MAGNITUDE = 3
"""The channel of |B|."""
COMPONENTS, ALL_CHANNELS = np.arange(3), np.arange(4)
_PRODUCTS = np.r_[
    np.abs(np.cross(np.eye(3)[:, None], np.eye(3))), 2 * np.eye(3)[:, None] * np.eye(3)[:, :, None]
]
"""The second derivatives of by bz, bz bx, bx by, and then of the three squares."""
AtPlaces = Callable[[Array], Array]
"""From (n, e, 3) places in mm to the (n, e, 3) field, or to its (n, e, 3, 3) gradient."""


def at_places(function: Callable[[Array], Array]) -> AtPlaces:
    """From a function of (n, 3) points."""

    def evaluate(places: Array) -> Array:
        values = function(places.reshape(-1, 3))
        return values.reshape(*places.shape[:2], *values.shape[1:])

    return evaluate


def channel_values(readings: Readings) -> Array:
    """(n, 4) in µT, with NaN where a channel was not measured."""
    magnitude = readings.magnitude_uT
    return np.c_[readings.values_uT, np.full(len(readings), np.nan) if magnitude is None else magnitude]


def channel_sigmas(readings: Readings) -> Array:
    """(n, 4) stated standard errors in µT, with zero where there are none."""
    sigmas = np.zeros((len(readings), 4))
    if readings.sigma_uT is not None:
        sigmas[:, :3] = readings.sigma_uT
    if readings.sigma_magnitude_uT is not None:
        sigmas[:, MAGNITUDE] = readings.sigma_magnitude_uT
    return np.nan_to_num(sigmas)


def measured_channels(readings: Readings) -> Indices:
    """Those in which any reading has a value."""
    return np.flatnonzero(~np.isnan(channel_values(readings)).all(axis=0))


class Rows:
    """The rows of n readings in c channels, in a given field.

    Attributes:
        places: (n, c, 3) in mm, or (n, 1, 3) where all the elements coincide.
        directions: (n, c, 3), each times its gain.
        sensed: (n, c) the field along those, in µT.
        predicted: (n, c) the readings, in µT.
        fields: (n, c, 3) at the places, in µT.
        by_field: (n, c, 3) the slopes of the readings against those.
    """

    def __init__(
        self, instrument: Instrument, placement: Placement, channels: Indices, field: AtPlaces
    ) -> None:
        count, self._channels = len(placement), channels
        self._turns = np.eye(3)[None] if placement.orientation is None else placement.orientation
        self._own = np.eye(4)[channels]
        """(c, 4): which channel each is."""
        of_axes, to_experiment = self._own[:, :3], self._turns.transpose(0, 2, 1)
        offsets = of_axes @ instrument.part("elements", placement).reshape(count, 3, 3) @ to_experiment
        if instrument.delays_s.any() and "velocity_mm_s" in placement.logged:
            delays = instrument.delays_s[np.zeros(count, int) if placement.probe is None else placement.probe]
            offsets += (delays @ of_axes.T)[:, :, None] * placement.logged["velocity_mm_s"][:, None]
        carriage = placement.positions_mm + instrument.part("shift", placement)
        self.places: Array = carriage[:, None] + offsets if offsets.any() else carriage[:, None]
        self.fields = np.broadcast_to(field(self.places), offsets.shape)

        self._nominal = np.array(np.broadcast_to(of_axes @ to_experiment, offsets.shape))
        if channels[-1] == MAGNITUDE:
            there = self.fields[:, -1]
            self._nominal[:, -1] = unit_vectors(there)
        errors = of_axes @ instrument.part("matrix", placement).reshape(count, 3, 3) @ to_experiment
        self.directions: Array = self._nominal + errors
        self.sensed: Array = np.einsum("nci,nci->nc", self.directions, self.fields)

        cubic, ambient = (
            instrument.part("cubic", placement) @ of_axes.T,
            instrument.part("ambient", placement),
        )
        added = np.einsum("nci,ni->nc", self._nominal, ambient[:, 1:])
        added += instrument.part("offset", placement)[:, channels]
        self.predicted: Array = (1 + ambient[:, :1] + cubic * self.sensed**2) * self.sensed + added
        self.by_field: Array = (1 + ambient[:, :1] + 3 * cubic * self.sensed**2)[:, :, None] * self.directions
        if (products := instrument.part("products", placement)).any():
            own = self.fields @ self._turns
            slopes = np.einsum("ncp,pjk,nck->ncj", of_axes @ products.reshape(count, 3, -1), _PRODUCTS, own)
            self.predicted += np.vecdot(slopes, own) / 2
            self.by_field += slopes @ to_experiment

    def slopes(self, gradient: AtPlaces) -> Array:
        """(n, c, 3) in µT/mm: how each reading changes as its element moves."""
        return (self.directions[:, :, None] @ gradient(self.places))[:, :, 0]

    def sensitivity(self, part: str, slopes: Array) -> Array:
        """(n, c, part size): the Jacobian of the readings by one part."""
        of_axes, shape = self._own[:, :3], (*self.sensed.shape, -1)
        match part:
            case "shift":
                return slopes
            case "elements":
                return (of_axes[:, :, None] * (slopes @ self._turns)[:, :, None]).reshape(shape)
            case "matrix":
                return (of_axes[:, :, None] * (self.fields @ self._turns)[:, :, None]).reshape(shape)
            case "products":
                own = self.fields @ self._turns
                pairs = np.concatenate([np.roll(own, -1, 2) * np.roll(own, 1, 2), own**2], axis=2)
                return (of_axes[:, :, None] * pairs[:, :, None]).reshape(shape)
            case "cubic":
                return of_axes * self.sensed[:, :, None] ** 3
            case "ambient":
                return np.concatenate([self.sensed[:, :, None], self._nominal], axis=2)
        return np.broadcast_to(self._own, (*self.sensed.shape, 4))

    @property
    def strengths(self) -> Array:
        """(n,) |B| in µT."""
        return np.linalg.norm(self.fields[:, 0], axis=1)


def gain_sensitivity(part: str, channels: Indices, sensed: Array) -> Array:
    """(n, c, part size): how one part changes the gain of rows that sense these (n, c) values."""
    of_axes = np.eye(4)[channels, :3]
    match part:
        case "matrix":
            each = (of_axes[:, :, None] * of_axes[:, None]).reshape(-1, 9)
        case "cubic":
            each = 3 * of_axes * sensed[:, :, None] ** 2
        case _:
            each = np.eye(PART_SIZES[part])[0] * (part == "ambient")
    return np.broadcast_to(each, (*sensed.shape, PART_SIZES[part]))


def scatter(variances: Array, channels: Indices, slopes: Array, strengths: Array) -> Array:
    """(n, c, c) covariances of the noise of readings with these `Rows.slopes` and `Rows.strengths`.

    The six `variances` are those of each channel's own noise in µT², of the position in mm², and of the gain
    and angle of the probe from one reading to the next.
    """
    own = variances[channels] + variances[5] * strengths[:, None] ** 2
    covariances = own[:, :, None] * np.eye(len(channels))
    return covariances + variances[4] * slopes @ slopes.transpose(0, 2, 1) if variances[4] else covariances

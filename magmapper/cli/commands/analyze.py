"""`magmapper analyze`."""

from pathlib import Path
from typing import Annotated

import typer

from magmapper.cli.console import JsonOption, note
from magmapper.cli.data_options import Data, reads_data
from magmapper.cli.fit_options import AcceptOption, SymmetryOption
from magmapper.cli.output_options import OverwriteOption
from magmapper.cli.result_options import (
    ComponentOption,
    RegionOption,
    ReportOption,
    UnitOption,
    VerboseOption,
    add_to_report,
    show,
)

app = typer.Typer()
analyze = typer.Typer(no_args_is_help=True)
app.add_typer(
    analyze,
    name="analyze",
    help="Give a map's homogeneity, harmonics, zero or sources, or what it does to a beam.",
)

MapArgument = Annotated[Path, typer.Argument(metavar="MAP.h5", help="A map from `magmapper reconstruct`.")]
RadiusOption = Annotated[
    float | None,
    typer.Option(metavar="R", help="The reference radius. By default two thirds of the map's aperture."),
]
BeamCenterOption = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="U V", help="The beam's place: x y for a beam along z, y z along x, z x along y."),
]
OrderOption = Annotated[int, typer.Option(metavar="N", help="The highest n; 1 is the dipole.")]
MainOption = Annotated[
    int | None, typer.Option(metavar="N", help="The term that units refer to. By default the largest.")
]
MomentumOption = Annotated[
    float | None, typer.Option("--momentum-MeV", "--momentum-mev", metavar="P", help="In MeV/c.")
]
BendOption = Annotated[
    float | None, typer.Option(metavar="ANGLE", help="The bend that is wanted, in degrees.")
]
StartOption = Annotated[
    tuple[float, float, float] | None,
    typer.Option(metavar="X Y Z", help="By default the path goes through the middle of the scan."),
]
HeadingOption = Annotated[
    tuple[float, float, float] | None, typer.Option(metavar="X Y Z", help="By default along the scan.")
]
ChargeOption = Annotated[float, typer.Option(metavar="Q", help="In elementary charges: -1 for an electron.")]


@analyze.command()
def homogeneity(
    map_path: MapArgument,
    region: RegionOption = None,
    component: ComponentOption = None,
    tolerance_ppm: Annotated[
        float | None, typer.Option(metavar="N", help="Find the largest sphere within this, peak to peak.")
    ] = None,
    report: ReportOption = None,
    unit: UnitOption = None,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
) -> None:
    """The mean, rms and peak-to-peak variation over a region, and against a sphere's diameter."""
    import magmapper as mm

    field_map = mm.load_map(map_path)
    found = mm.homogeneity(field_map, region, component=component, tolerance_ppm=tolerance_ppm)
    add_to_report(found, field_map, map_path, report, unit)
    show(found, unit, as_json, verbose)


@analyze.command()
def harmonics(
    map_path: MapArgument,
    convention: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="schmidt; nedm for the G_lm of neutron EDM work; mri for shim terms."
        ),
    ] = "schmidt",
    order: Annotated[int, typer.Option(metavar="L", help="The highest l.")] = 4,
    center_mm: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="X Y Z", help="By default the volume's centre."),
    ] = None,
    radius_mm: Annotated[
        float | None,
        typer.Option(metavar="R", help="The reference radius. By default the largest in the map."),
    ] = None,
    axis: Annotated[str, typer.Option(metavar="x|y|z", help="The map's axis that serves as z.")] = "z",
    component: ComponentOption = None,
    report: ReportOption = None,
    unit: UnitOption = None,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
) -> None:
    """The field's expansion about a point."""
    import magmapper as mm

    field_map = mm.load_map(map_path)
    found = mm.harmonics(
        field_map,
        convention,
        order=order,
        center_mm=center_mm,
        radius_mm=radius_mm,
        axis=axis,
        component=component,
    )
    add_to_report(found, field_map, map_path, report, unit)
    show(found, unit, as_json, verbose)


@analyze.command()
def beam(
    map_path: MapArgument,
    radius_mm: RadiusOption = None,
    axis: Annotated[str, typer.Option(metavar="x|y|z", help="The beam's direction.")] = "z",
    center_mm: BeamCenterOption = None,
    range_mm: Annotated[
        tuple[float, float] | None, typer.Option(metavar="FROM TO", help="By default the map's length.")
    ] = None,
    order: OrderOption = 15,
    main: MainOption = None,
    profile: Annotated[
        bool, typer.Option("--profile", help="Also list the main term plane by plane.")
    ] = False,
    report: ReportOption = None,
    unit: UnitOption = None,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
) -> None:
    """Normal and skew multipoles, effective length, magnetic centre, roll and field integrals."""
    import magmapper as mm

    field_map = mm.load_map(map_path)
    found = mm.beam_multipoles(
        field_map,
        radius_mm,
        axis=axis,
        center_mm=center_mm,
        range_mm=range_mm,
        order=order,
        main=main,
    )
    add_to_report(found, field_map, map_path, report, unit)
    show(found, unit, as_json, verbose)
    if profile and not as_json:
        print("\n".join(["", *found.profile(unit).lines()]))


@analyze.command()
def track(
    map_path: MapArgument,
    momentum_MeV: MomentumOption = None,
    bend_deg: BendOption = None,
    start_mm: StartOption = None,
    heading: HeadingOption = None,
    charge: ChargeOption = 1.0,
    radius_mm: RadiusOption = None,
    order: OrderOption = 15,
    main: MainOption = None,
    report: ReportOption = None,
    unit: UnitOption = None,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
) -> None:
    """A particle's bend for a momentum, or its momentum for a bend, and the multipoles along its path."""
    import magmapper as mm

    field_map = mm.load_map(map_path)
    found = mm.track(
        field_map,
        momentum_MeV,
        bend_deg=bend_deg,
        start_mm=start_mm,
        heading=heading,
        charge=charge,
        radius_mm=radius_mm,
        order=order,
        main=main,
    )
    add_to_report(found, field_map, map_path, report, unit)
    show(found, unit, as_json, verbose)


@analyze.command()
@reads_data("DATA...", "A scan or table at several currents.")
def excitation(
    data: Data,
    coil: Annotated[str | None, typer.Option(metavar="NAME", help="If there are several.")] = None,
    bend_deg: BendOption = None,
    momentum_MeV: MomentumOption = None,
    branch: Annotated[
        str | None, typer.Option(metavar="rising|falling", help="On which to find the current.")
    ] = None,
    start_mm: StartOption = None,
    heading: HeadingOption = None,
    charge: ChargeOption = 1.0,
    radius_mm: RadiusOption = None,
    order: OrderOption = 6,
    symmetry: SymmetryOption = None,
    accept: AcceptOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="MAP.h5", help="Save the map at the current found, or at the highest."
        ),
    ] = None,
    overwrite: OverwriteOption = False,
    report: ReportOption = None,
    unit: UnitOption = None,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
) -> None:
    """The field and multipoles against the current. With a bend and a momentum, the current for them."""
    import magmapper as mm
    from magmapper.files.outputs import Content, require_output

    if output is not None:
        require_output(output, Content.MAP, inputs=data.paths, overwrite=overwrite)
    maps = mm.coil_maps(data.read(), symmetry=symmetry or (), accept=accept or ())
    found = mm.excitation(
        maps,
        coil,
        bend_deg=bend_deg,
        momentum_MeV=momentum_MeV,
        branch=branch,
        start_mm=start_mm,
        heading=heading,
        charge=charge,
        radius_mm=radius_mm,
        order=order,
    )
    if report or output:
        current_A = found.current_A or float(max(found.currents_A, key=abs))
        field_map = maps.at({found.coil: current_A}, branch)
        if output is not None:
            field_map.save(output, overwrite=overwrite)
            note(f"Wrote {output}")
        add_to_report(found, field_map, output, report, unit)
    show(found, unit, as_json, verbose)


@analyze.command()
def undulator(
    map_path: MapArgument,
    axis: Annotated[
        str | None, typer.Option(metavar="x|y|z", help="The beam's direction. By default the map's longest.")
    ] = None,
    center_mm: BeamCenterOption = None,
    energy_GeV: Annotated[
        float,
        typer.Option("--energy-GeV", "--energy-gev", metavar="E", help="For the electron's trajectory."),
    ] = 3.0,
    skip_poles: Annotated[
        int | None, typer.Option(metavar="N", help="At each end. By default the weak ones, and two more.")
    ] = None,
    kick_map: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Also write the kick map: .sdds for elegant, or else for Accelerator Toolbox.",
        ),
    ] = None,
    overwrite: OverwriteOption = False,
    report: ReportOption = None,
    unit: UnitOption = None,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
) -> None:
    """Period, K, phase errors, harmonics, field integrals and trajectory."""
    import magmapper as mm

    field_map = mm.load_map(map_path)
    found = mm.undulator(
        field_map, axis=axis, center_mm=center_mm, energy_GeV=energy_GeV, skip_poles=skip_poles
    )
    if kick_map is not None:
        found.save_kick_map(kick_map, overwrite=overwrite)
        note(f"Wrote {kick_map}")
    add_to_report(found, field_map, map_path, report, unit)
    show(found, unit, as_json, verbose)


@analyze.command()
def dipoles(
    map_path: MapArgument,
    minus: Annotated[
        Path | None, typer.Option(metavar="OTHER.h5", help="A map without the sources, to subtract.")
    ] = None,
    most: Annotated[int, typer.Option(metavar="N", help="Look for no more than this.")] = 3,
    report: ReportOption = None,
    unit: UnitOption = None,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
) -> None:
    """The places and moments of the few compact sources that explain a map, if there are any."""
    import magmapper as mm

    field_map = mm.load_map(map_path)
    found = mm.find_dipoles(field_map, None if minus is None else mm.load_map(minus), most=most)
    add_to_report(found, field_map, map_path, report, unit)
    show(found, unit, as_json, verbose)


@analyze.command()
def zero(
    map_path: MapArgument,
    near_mm: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="X Y Z", help="Take the one downhill from here, not the lowest."),
    ] = None,
    report: ReportOption = None,
    unit: UnitOption = None,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
) -> None:
    """The field's zero or minimum, and the gradient tensor there."""
    import magmapper as mm

    field_map = mm.load_map(map_path)
    found = mm.field_zero(field_map, near_mm)
    add_to_report(found, field_map, map_path, report, unit)
    show(found, unit, as_json, verbose)

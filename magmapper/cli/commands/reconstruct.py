"""`magmapper reconstruct`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from magmapper.cli.console import JsonOption, note, print_json
from magmapper.cli.data_options import Data, reads_data
from magmapper.cli.fit_options import (
    AcceptOption,
    SymmetryOption,
    TolerancesOption,
    findings_json,
    named_numbers,
    parse_tolerances,
)
from magmapper.cli.output_options import OverwriteOption
from magmapper.cli.result_options import UnitOption, VerboseOption
from magmapper.cli.spelling import as_option
from magmapper.errors import InputError

app = typer.Typer()


@app.command()
@reads_data()
def reconstruct(
    data: Data,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="MAP.h5",
            help="By default NAME-METHOD.h5 here, numbered if that is another field's.",
        ),
    ] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="bayes, pinn, multipole or nn.")] = "bayes",
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Also save a picture of slices.")
    ] = None,
    holdout: Annotated[
        str | None,
        typer.Option(metavar="interior", help="Keep these points out, and report the error there."),
    ] = None,
    self_calibration: Annotated[bool, typer.Option(help="Fit the probe's flaws and the drift too.")] = True,
    tolerances: TolerancesOption = None,
    symmetry: SymmetryOption = None,
    direction: Annotated[
        str | None,
        typer.Option(
            metavar="AXIS", help="Roughly where a field read as |B| points: z, -y, or such as 1,1,0."
        ),
    ] = None,
    sources_within: Annotated[
        str | None,
        typer.Option(
            metavar="SHAPE",
            help="Map the outside of sources in this shape, written as for --region, and give their moment.",
        ),
    ] = None,
    accept: AcceptOption = None,
    setting: Annotated[
        str | None, typer.Option(metavar="NAME", help="Fit this one of several coil settings.")
    ] = None,
    currents: Annotated[
        str | None,
        typer.Option(
            "--currents-A",
            "--currents-a",
            metavar="x=1,y=0.5",
            help="Predict the field at these currents from all settings.",
        ),
    ] = None,
    branch: Annotated[
        str | None,
        typer.Option(metavar="rising|falling", help="With --currents-A, where the rows show both."),
    ] = None,
    per_ampere: Annotated[
        str | None, typer.Option(metavar="COIL", help="Map one coil's own field at 1 A.")
    ] = None,
    ambient: Annotated[bool, typer.Option("--ambient", help="Map the field with all coils off.")] = False,
    order: Annotated[
        int | None, typer.Option(help="The multipole's order. By default cross-validated.")
    ] = None,
    recipe: Annotated[
        str, typer.Option(metavar="NAME", help="How to train a network: fast or paper.")
    ] = "fast",
    seed: Annotated[int, typer.Option(help="Of a network's first weights.")] = 0,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="Where a network trains: auto, cpu or cuda.")
    ] = "auto",
    unit: UnitOption = None,
    overwrite: OverwriteOption = False,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit a field map to a scan or table, or to several runs of one field."""
    import magmapper as mm
    from magmapper.analysis.summary_text import summary_lines
    from magmapper.files.map_file import default_map_path
    from magmapper.files.outputs import Content, require_output
    from magmapper.fit.checks.findings import Finding

    method = method.casefold()
    combinations = (currents is not None) + (per_ampere is not None) + ambient
    if combinations + (setting is not None) > 1:
        raise InputError("Give only one of --setting, --currents-A, --per-ampere and --ambient.")
    if combinations and method != "bayes":
        raise InputError("Only the bayes method combines coil settings.")
    if combinations and sources_within is not None:
        raise InputError("--sources-within takes one coil setting: give --setting.")
    currents_A = {} if ambient else None if currents is None else named_numbers(currents, "--currents-A")
    if branch is not None and currents_A is None:
        raise InputError("--branch goes with --currents-A or --ambient.")
    chosen = {"setting": setting, "currents_A": currents_A, "per_ampere": per_ampere, "branch": branch}
    output = output or default_map_path(data.paths, method, data.options | chosen)
    if picture is not None and picture.resolve() == output.resolve():
        raise InputError(f"The map and its picture cannot both be {output}.")
    require_output(output, Content.MAP, inputs=data.paths, overwrite=overwrite)
    if picture is not None:
        from magmapper.report.figures import require_picture_path

        require_picture_path(picture)
        require_output(picture, Content.PICTURE, inputs=data.paths)
    readings = data.read()
    shared: dict[str, Any] = {
        "self_calibration": self_calibration,
        "holdout": holdout,
        "accept": accept or (),
        "symmetry": symmetry or (),
        "direction": direction,
    }
    shared["tolerances"] = parse_tolerances(tolerances, readings.context.tolerances or mm.Tolerances())
    if combinations:
        maps = mm.coil_maps(readings, **shared)
        field_map = maps.at(currents_A or {}, branch) if per_ampere is None else maps.per_ampere(per_ampere)
    else:
        shared["sources_within"] = sources_within
        field_map = mm.reconstruct(
            readings, method, setting=setting, order=order, recipe=recipe, seed=seed, device=device, **shared
        )
    field_map.save(output, overwrite=overwrite)
    if picture is not None:
        from magmapper.report.pictures import save_picture

        save_picture(field_map, picture, unit=unit)
    if as_json:
        findings = findings_json(map(Finding.from_json, field_map.summary["findings"]))
        print_json({**field_map.summary, "findings": findings, "output": str(output)})
    else:
        print("\n".join(summary_lines(field_map.summary, unit, as_option, verbose)))
        note(f"Wrote {output}" + (f" and {picture}" if picture else ""))

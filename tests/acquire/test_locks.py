"""One owner for each instrument, however it is spelt and whoever asks."""

import os
import subprocess
import sys

import pytest

from magmapper.acquire.rigs.addresses import place_of
from magmapper.acquire.rigs.locks import owning
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.errors import InputError
from tests.harness.scans import write_plan


def test_a_lock_holds_against_a_user_with_another_temporary_folder(tmp_path):
    code = "import sys, magmapper.acquire.rigs.locks as locks\nwith locks.owning(sys.argv[1:], 'taken'): pass"
    elsewhere = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(tmp_path))
    with owning([str(tmp_path)], ""):
        other = subprocess.run([sys.executable, "-c", code, tmp_path], env=elsewhere, capture_output=True)
    assert b"RigBusy: taken" in other.stderr


@pytest.mark.parametrize(
    "one, other",
    [
        ("GPIB0::6::INSTR", "gpib::6"),
        ("TCPIP0::lab-psu::inst0::INSTR", "TCPIP::LAB-PSU::INSTR"),
        ("ASRL3::INSTR", "com3"),
        ("ASRL/dev/ttyUSB0::INSTR", "/dev/../dev/ttyUSB0"),
        ("USB0::0x1AB1::0x0E11::DP8C1::INSTR", "USB::6833::3601::DP8C1"),
    ],
)
def test_two_spellings_of_an_address_are_one_place(one, other):
    assert place_of({"address": one}) == place_of({"port": other})


def test_other_addresses_are_other_places():
    addresses = [
        "GPIB0::6",
        "GPIB1::6",
        "GPIB10::6",
        "GPIB0::7",
        "TCPIP::a::1::SOCKET",
        "TCPIP::a::2::SOCKET",
        "COM10",
        "COM1",
    ]
    assert len({place_of({"address": address}) for address in addresses}) == len(addresses)


def test_two_supplies_may_not_be_one_output(tmp_path):
    addresses = {"supply_x": "GPIB0::6::INSTR", "supply_y": "gpib::6"}
    write_plan(tmp_path, {"supplies": {name: {"options": {"address": at}} for name, at in addresses.items()}})
    with pytest.raises(InputError, match="supply_x and supply_y have the same address"):
        load_rig(tmp_path / "rig.yaml")

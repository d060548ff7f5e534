"""Where measured maps by other people are kept. docs/benchmarks.md says where to get them."""

import os
from pathlib import Path

PUBLIC_DATA = Path(os.environ.get("MAGMAPPER_PUBLIC_DATA", Path(__file__).parents[3] / "shared" / "data"))

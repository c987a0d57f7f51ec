"""Fails if a dependency cannot be used under a permissive licence."""

import json
import re
import subprocess
import sys

PERMISSIVE = {
    *("MIT", "MIT-0", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "ISC", "Zlib", "BSL-1.0", "CC0-1.0", "0BSD"),
    *("Unlicense", "Unicode-3.0", "CDLA-Permissive-2.0"),
    "MPL-2.0",  # It binds only changes to the dependency's own files.
}


def is_permissive(expression: str) -> bool:
    """Each part of an SPDX expression that AND joins must offer a permissive choice."""
    return all(PERMISSIVE & set(re.split(r"[\s()/]+", part)) for part in expression.split(" AND "))


packages = json.loads(subprocess.check_output(["cargo", "metadata", "--locked", "--format-version=1"]))["packages"]
refused = [f"{each['name']}: {each['license']}" for each in packages if not is_permissive(each["license"] or "")]
sys.exit("\n".join(refused) or None)

"""Every launcher starts here."""

import os
import sys

# Settings meant for other programs. Workers inherit this environment.
_FOREIGN = ("PYTHON", "QT_PLUGIN_PATH", "QT_QPA_PLATFORM_PLUGIN_PATH", "CONDA_")

for name in [name for name in os.environ if name.startswith(_FOREIGN)]:
    del os.environ[name]

entry, *arguments = sys.argv[1:]
if entry == "tool":
    from wardgate_kit.tool import main
else:
    from wardgate.cli import main

main(arguments)

"""Every launcher starts here."""

import os
import sys
from importlib import import_module

from wardgate.system.failures import has_terminal, show_dialog, starting
from wardgate_gate.errors import Refusal

# Settings meant for other programs. Workers inherit this environment.
_FOREIGN = ("PYTHON", "QT_PLUGIN_PATH", "QT_QPA_PLATFORM_PLUGIN_PATH", "CONDA_")

for name in [name for name in os.environ if name.startswith(_FOREIGN)]:
    del os.environ[name]

entry, *arguments = sys.argv[1:]
try:
    with starting():
        main = import_module("wardgate_kit.tool" if entry == "tool" else "wardgate.cli").main
except Refusal as refusal:
    if not has_terminal():
        show_dialog(str(refusal))
    sys.exit(str(refusal))

main(arguments)

"""Runs a command under Landlock, as bwrap runs one in namespaces. Needs no privilege.

    python -I -S confine.py SETTING... -- COMMAND...
    python -I -S confine.py support

It starts unconfined, so nothing that confined code can write may be imported here. That is why `_confine`
shares no module, and no folder of bytecode, with `_sessionwell`.
"""

import sys

sys.path.append(__file__.rpartition("/")[0] or ".")

from _confine.wrapper import main  # noqa: E402

main(sys.argv[1:])

"""The worker's first lines: ``python start.py TASK FOLDER PARENT_PID PRIVATE_PACKAGES``.

It is run as a file, because the module search path has to be right before anything is imported.
"""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    task, folder, parent_pid, private = sys.argv[1:]
    here = Path(__file__).resolve().parent
    rest = [entry for entry in sys.path if Path(entry).resolve() != here]
    sys.path[:] = [*([private] if private else []), str(here.parents[1]), *rest]
    # Slicer's ITK plug-ins crash any other build of ITK that loads them.
    os.environ.pop("ITK_AUTOLOAD_PATH", None)

    from CBCTJawSegLib.worker.serve import serve

    raise SystemExit(serve(task, Path(folder), int(parent_pid)))

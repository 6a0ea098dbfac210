"""A ``PythonSlicer`` that is, like the real one, a wrapper: killing it leaves Python running."""

import os
import shlex
import stat
from pathlib import Path


def write_launcher(folder, python, python_path=()):
    """Write the launcher, and return its path.

    Like the real one, it puts Slicer's own folders at the front of PYTHONPATH, garbles arguments outside
    ASCII (as 5.10 does on Windows), and ends with code 1 after a crash.
    """
    launcher = Path(folder, "PythonSlicer")
    launcher.parent.mkdir(parents=True, exist_ok=True)
    ahead = shlex.quote(os.pathsep.join(map(str, python_path)))
    launcher.write_text(
        "#!/bin/sh\n"
        f'export PYTHONPATH={ahead}"${{PYTHONPATH:+:$PYTHONPATH}}"\n'
        'export LAUNCHER="$0"\n'
        "export ITK_AUTOLOAD_PATH=/slicer/ITKFactories\n"
        """for word; do shift; set -- "$@" "$(printf %s "$word" | LC_ALL=C tr -c '\\1-\\177' '?')"; done\n"""
        f'{shlex.quote(str(python))} "$@" || exit 1\n',
        encoding="utf-8",
    )
    launcher.chmod(launcher.stat().st_mode | stat.S_IXUSR)
    return launcher

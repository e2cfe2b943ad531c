"""The entry point of both executables in the PyInstaller directory."""

import os
import runpy
import sys

from lightanomaly.utils.standard_streams import configure_standard_streams

configure_standard_streams()

# System programs, such as the sound player, must not load the bundled libraries. Child processes of this
# executable set the library path again themselves.
if sys.platform == "linux":
    os.environ.pop("LD_LIBRARY_PATH", None)
    if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
        os.environ["LD_LIBRARY_PATH"] = original
    os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"

# The application starts child processes as `sys.executable -m lightanomaly...`.
if len(sys.argv) > 2 and sys.argv[1] == "-m" and sys.argv[2].split(".")[0] == "lightanomaly":
    del sys.argv[1]
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
else:
    from lightanomaly.cli import main

    main()

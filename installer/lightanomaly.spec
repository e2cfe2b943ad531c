# The PyInstaller specification. Build with `python installer/build.py folder`.
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules, copy_metadata

ROOT = Path(SPECPATH).parent
SOURCE = ROOT / "app"
# Commands, pages and training functions are imported by name, which PyInstaller cannot follow.
application_modules = [
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
    for path in (SOURCE / "lightanomaly").rglob("*.py")
]
# Data that lies beside its module, such as the person-down head.
application_data = [
    (str(path), str(path.parent.relative_to(SOURCE)))
    for path in (SOURCE / "lightanomaly").rglob("*")
    if path.is_file() and path.suffix not in (".py", ".pyc")
]

analysis = Analysis(
    [str(ROOT / "installer" / "entry.py")],
    pathex=[str(SOURCE)],
    hiddenimports=application_modules + collect_submodules("apprise") + collect_submodules("wakepy")
    # The hub client imports its modules lazily, by name.
    + collect_submodules("huggingface_hub")
    # Extension modules import these from compiled code, which PyInstaller does not read.
    + collect_submodules("av") + collect_submodules("uharfbuzz"),
    binaries=collect_dynamic_libs("ai_edge_litert"),
    datas=[
        *application_data,
        (str(ROOT / "models"), "lightanomaly/_shipped/models"),
        (str(ROOT / "resources"), "lightanomaly/_shipped/resources"),
        (str(ROOT / "LICENSE"), "."),
        (str(ROOT / "docs" / "reference" / "third-party.md"), "."),
        *collect_data_files("apprise"),
        # Each package's licence is in its metadata.
        *copy_metadata("lightanomaly", recursive=True),
    ],
    # Apprise finds its plug-ins by listing their directory.
    module_collection_mode={"apprise": "py"},
    excludes=["dask", "distributed", "hypothesis", "IPython", "jax", "matplotlib", "mypy", "pandas", "pytest"]
    + ["timm", "tkinter", "torch", "torchvision", "transformers", "readline"],
)
# The system's graphics drivers, fonts and desktop need the system's own libraries. Keep only those that
# Python uses, whose versions differ between distributions, and small ones that desktops often lack.
BUNDLED_LIBRARIES = "brotli* bz2 crypto expat ffi lzma sqlite3 ssl uuid z zstd"
BUNDLED_LIBRARIES += " xcb-cursor xcb-icccm xcb-image xcb-keysyms xcb-render-util xcb-util"
analysis.exclude_system_libraries([f"lib{name}.so*" for name in BUNDLED_LIBRARIES.split()])
analysis.binaries = [entry for entry in analysis.binaries if "ai_edge_litert/vendors" not in entry[0]]
analysis.datas = [entry for entry in analysis.datas if Path(entry[0]).parts[:2] != ("tensorflow", "include")]

archive = PYZ(analysis.pure)
icon = None if sys.platform == "linux" else str(ROOT / "resources" / "icons" / "app.png")
programs = [
    EXE(archive, analysis.scripts, exclude_binaries=True, name=name, console=console, icon=icon, upx=False)
    for name, console in (("lightanomaly", True), ("lightanomaly-window", False))
]
COLLECT(*programs, analysis.binaries, analysis.datas, name="lightanomaly", upx=False)
